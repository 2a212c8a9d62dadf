package management_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/broker/internal/management"
)

// allowed has the tags that may use a route: of users with permissions in the tenant's vhost, and of those without.
type allowed struct{ inside, outside []string }

var (
	anyTag   = []string{"management", "policymaker", "monitoring", "administrator"}
	monitors = []string{"monitoring", "administrator"}
	makers   = []string{"policymaker", "administrator"}
	admin    = []string{"administrator"}

	everyone          = allowed{anyTag, anyTag}
	insiders          = allowed{anyTag, nil}
	insidersAndAdmins = allowed{anyTag, admin}
	insidersAndWatch  = allowed{anyTag, monitors}
	onlyMonitors      = allowed{monitors, monitors}
	anyMaker          = allowed{makers, makers}
	makersInside      = allowed{makers, admin}
	onlyAdmins        = allowed{admin, admin}
)

// routeCase is a valid request for a route. In its body NAME stands for the tenant's name, in quotes.
type routeCase struct {
	allowed
	body string
	// name is for a {name} that is not the tenant's, and status for a route that does not answer 2xx.
	name   string
	status int
	// nameless says that the answer does not repeat the tenant's name.
	nameless bool
}

const (
	policyBody  = `{"pattern": "^none$", "definition": {"max-length": 7}}`
	bindingBody = `{"source": NAME, "destination": NAME, "destination_type": "queue", "routing_key": NAME}`
	importBody  = `{"vhost": NAME, "source_vhost": NAME, "source": NAME, "destination": NAME, "routing_key": "imported"}`
)

var routeCases = map[string]routeCase{
	"GET overview":                      {allowed: everyone},
	"GET whoami":                        {allowed: everyone},
	"GET version":                       {allowed: everyone},
	"GET nodes":                         {allowed: onlyMonitors},
	"GET nodes/{node}":                  {allowed: onlyMonitors},
	"GET nodes/{node}/memory":           {allowed: onlyMonitors},
	"GET nodes/{node}/memory/relative":  {allowed: onlyMonitors},
	"GET cluster-name":                  {allowed: everyone},
	"PUT cluster-name":                  {allowed: onlyAdmins, body: `{"name": "renamed"}`},
	"GET feature-flags":                 {allowed: everyone},
	"PUT feature-flags/{name}/enable":   {allowed: onlyAdmins, name: "quorum_queue"},
	"GET extensions":                    {allowed: everyone},
	"GET auth":                          {allowed: everyone},
	"GET auth/hash_password/{password}": {allowed: onlyAdmins},
	"GET deprecated-features":           {allowed: everyone},
	"GET deprecated-features/used":      {allowed: everyone},

	"GET health/checks/alarms":                                 {allowed: everyone},
	"GET health/checks/local-alarms":                           {allowed: everyone},
	"GET health/checks/certificate-expiration/{within}/{unit}": {allowed: everyone},
	"GET health/checks/port-listener/{port}":                   {allowed: everyone},
	"GET health/checks/protocol-listener/{protocols}":          {allowed: everyone},
	"GET health/checks/below-node-connection-limit":            {allowed: everyone},
	"GET health/checks/ready-to-serve-clients":                 {allowed: everyone},
	"GET health/checks/is-in-service":                          {allowed: everyone},
	"GET health/checks/virtual-hosts":                          {allowed: everyone},
	"GET health/checks/node-is-quorum-critical":                {allowed: everyone},
	"GET healthchecks/node":                                    {allowed: everyone},
	"GET aliveness-test/{vhost}":                               {allowed: insiders, nameless: true},

	"GET health/checks/reached-target-cluster-size":          {allowed: everyone},
	"GET health/checks/metadata-store/initialized":           {allowed: everyone},
	"GET health/checks/metadata-store/initialized/with-data": {allowed: everyone},
	"GET healthchecks/node/{node}":                           {allowed: onlyMonitors},

	"GET health/checks/quorum-queues-without-elected-leaders/all-vhosts":                      {allowed: everyone},
	"GET health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}":    {allowed: everyone},
	"GET health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}":                   {allowed: insidersAndAdmins, nameless: true},
	"GET health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}": {allowed: insidersAndAdmins, nameless: true},

	"POST vhosts/{vhost}/start/{node}":          {allowed: onlyAdmins},
	"GET vhosts":                                {allowed: everyone},
	"GET vhosts/{vhost}":                        {allowed: onlyAdmins},
	"PUT vhosts/{vhost}":                        {allowed: onlyAdmins, body: `{"description": "changed"}`},
	"DELETE vhosts/{vhost}":                     {allowed: onlyAdmins},
	"POST vhosts/{vhost}/deletion/protection":   {allowed: onlyAdmins},
	"DELETE vhosts/{vhost}/deletion/protection": {allowed: onlyAdmins},
	"GET vhosts/{vhost}/permissions":            {allowed: onlyAdmins},
	"GET vhosts/{vhost}/topic-permissions":      {allowed: onlyAdmins},
	"GET vhosts/{vhost}/connections":            {allowed: insidersAndWatch},
	"GET vhosts/{vhost}/channels":               {allowed: insidersAndWatch},
	"GET vhost-limits":                          {allowed: everyone},
	"GET vhost-limits/{vhost}":                  {allowed: insidersAndWatch},
	"PUT vhost-limits/{vhost}/{name}":           {allowed: onlyAdmins, name: "max-queues", body: `{"value": 50}`},
	"DELETE vhost-limits/{vhost}/{name}":        {allowed: onlyAdmins, name: "max-queues"},

	"GET users":                          {allowed: onlyAdmins},
	"GET users/without-permissions":      {allowed: onlyAdmins},
	"POST users/bulk-delete":             {allowed: onlyAdmins, body: `{"users": [NAME]}`},
	"GET users/{user}":                   {allowed: onlyAdmins},
	"PUT users/{user}":                   {allowed: onlyAdmins, body: `{"password": "changed", "tags": ""}`},
	"DELETE users/{user}":                {allowed: onlyAdmins},
	"GET users/{user}/permissions":       {allowed: onlyAdmins},
	"GET users/{user}/topic-permissions": {allowed: onlyAdmins},
	"GET user-limits":                    {allowed: everyone},
	"GET user-limits/{user}":             {allowed: onlyMonitors},
	"PUT user-limits/{user}/{name}":      {allowed: onlyAdmins, name: "max-channels", body: `{"value": 50}`},
	"DELETE user-limits/{user}/{name}":   {allowed: onlyAdmins, name: "max-channels"},

	"GET permissions":                                    {allowed: onlyAdmins},
	"GET permissions/{vhost}/{user}":                     {allowed: onlyAdmins},
	"PUT permissions/{vhost}/{user}":                     {allowed: onlyAdmins, body: `{"configure": "", "write": "", "read": ""}`},
	"DELETE permissions/{vhost}/{user}":                  {allowed: onlyAdmins},
	"GET topic-permissions":                              {allowed: onlyAdmins},
	"GET topic-permissions/{vhost}/{user}":               {allowed: onlyAdmins},
	"PUT topic-permissions/{vhost}/{user}":               {allowed: onlyAdmins, body: `{"exchange": NAME, "write": "", "read": ""}`},
	"DELETE topic-permissions/{vhost}/{user}":            {allowed: onlyAdmins},
	"GET topic-permissions/{vhost}/{user}/{exchange}":    {allowed: onlyAdmins},
	"DELETE topic-permissions/{vhost}/{user}/{exchange}": {allowed: onlyAdmins},

	"GET policies":                            {allowed: everyone},
	"GET policies/{vhost}":                    {allowed: insidersAndAdmins},
	"GET policies/{vhost}/{name}":             {allowed: makersInside},
	"PUT policies/{vhost}/{name}":             {allowed: makersInside, body: policyBody},
	"DELETE policies/{vhost}/{name}":          {allowed: makersInside},
	"GET operator-policies":                   {allowed: everyone},
	"GET operator-policies/{vhost}":           {allowed: insidersAndAdmins},
	"GET operator-policies/{vhost}/{name}":    {allowed: onlyAdmins},
	"PUT operator-policies/{vhost}/{name}":    {allowed: onlyAdmins, body: policyBody},
	"DELETE operator-policies/{vhost}/{name}": {allowed: onlyAdmins},

	"GET parameters":                               {allowed: anyMaker},
	"GET parameters/{component}":                   {allowed: anyMaker},
	"GET parameters/{component}/{vhost}":           {allowed: makersInside},
	"GET parameters/{component}/{vhost}/{name}":    {allowed: makersInside, name: "limits"},
	"PUT parameters/{component}/{vhost}/{name}":    {allowed: makersInside, name: "limits", status: http.StatusBadRequest},
	"DELETE parameters/{component}/{vhost}/{name}": {allowed: makersInside, name: "limits", status: http.StatusBadRequest},
	"GET global-parameters":                        {allowed: onlyAdmins},
	"GET global-parameters/{name}":                 {allowed: onlyAdmins, name: "shared/value"},
	"PUT global-parameters/{name}":                 {allowed: onlyAdmins, name: "shared/value", body: `{"value": 2}`},
	"DELETE global-parameters/{name}":              {allowed: onlyAdmins, name: "shared/value"},

	"GET exchanges":                                         {allowed: everyone},
	"GET exchanges/{vhost}":                                 {allowed: insidersAndAdmins},
	"GET exchanges/{vhost}/{exchange}":                      {allowed: insidersAndAdmins},
	"PUT exchanges/{vhost}/{exchange}":                      {allowed: insiders, body: `{"type": "direct", "durable": true}`},
	"DELETE exchanges/{vhost}/{exchange}":                   {allowed: insiders},
	"POST exchanges/{vhost}/{exchange}/publish":             {allowed: insiders, body: `{"routing_key": NAME, "payload": "", "payload_encoding": "string"}`},
	"GET exchanges/{vhost}/{exchange}/bindings/source":      {allowed: insidersAndAdmins},
	"GET exchanges/{vhost}/{exchange}/bindings/destination": {allowed: insidersAndAdmins},

	"GET queues":                            {allowed: everyone},
	"GET queues/detailed":                   {allowed: everyone},
	"GET queues/{vhost}":                    {allowed: insidersAndAdmins},
	"GET queues/{vhost}/{name}":             {allowed: insidersAndAdmins},
	"PUT queues/{vhost}/{name}":             {allowed: insiders, body: `{"durable": true}`},
	"DELETE queues/{vhost}/{name}":          {allowed: insiders},
	"DELETE queues/{vhost}/{name}/contents": {allowed: insiders},
	"POST queues/{vhost}/{name}/get":        {allowed: insiders, body: `{"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}`},
	"GET queues/{vhost}/{name}/bindings":    {allowed: insidersAndAdmins},

	"GET bindings":         {allowed: everyone},
	"GET bindings/{vhost}": {allowed: insidersAndAdmins},
	"GET bindings/{vhost}/e/{exchange}/{kind}/{name}":                 {allowed: insidersAndAdmins},
	"POST bindings/{vhost}/e/{exchange}/{kind}/{name}":                {allowed: insiders, body: `{"routing_key": "another"}`},
	"GET bindings/{vhost}/e/{exchange}/{kind}/{name}/{properties}":    {allowed: insidersAndAdmins},
	"DELETE bindings/{vhost}/e/{exchange}/{kind}/{name}/{properties}": {allowed: insiders},

	"GET connections":                       {allowed: everyone},
	"GET connections/username/{user}":       {allowed: onlyMonitors},
	"DELETE connections/username/{user}":    {allowed: onlyAdmins},
	"GET connections/{connection}":          {allowed: onlyMonitors},
	"DELETE connections/{connection}":       {allowed: onlyAdmins},
	"GET connections/{connection}/channels": {allowed: onlyMonitors},
	"GET channels":                          {allowed: everyone},
	"GET channels/{name}":                   {allowed: onlyMonitors, name: "CHANNEL"},
	"GET consumers":                         {allowed: everyone},
	"GET consumers/{vhost}":                 {allowed: insidersAndWatch},

	"GET definitions":          {allowed: onlyAdmins},
	"GET definitions/{vhost}":  {allowed: onlyAdmins},
	"POST definitions":         {allowed: onlyAdmins, body: `{"queues": [{"vhost": NAME, "name": "imported"}]}`},
	"POST definitions/{vhost}": {allowed: onlyAdmins, body: `{"queues": [{"name": "imported"}]}`},
	"GET all-configuration":    {allowed: onlyAdmins},
	"POST all-configuration":   {allowed: onlyAdmins, body: `{}`},

	"GET federation-links":                        {allowed: everyone},
	"GET federation-links/{vhost}":                {allowed: insidersAndWatch, nameless: true},
	"GET shovels":                                 {allowed: everyone},
	"GET shovels/{vhost}":                         {allowed: insidersAndWatch},
	"GET shovels/vhost/{vhost}/{name}":            {allowed: insidersAndWatch},
	"DELETE shovels/vhost/{vhost}/{name}":         {allowed: makersInside},
	"DELETE shovels/vhost/{vhost}/{name}/restart": {allowed: makersInside},
	"GET stream/connections":                      {allowed: everyone},
	"GET stream/connections/{vhost}":              {allowed: insidersAndWatch, nameless: true},
	"GET stream/publishers":                       {allowed: everyone},
	"GET stream/publishers/{vhost}":               {allowed: insidersAndWatch, nameless: true},
	"GET stream/consumers":                        {allowed: everyone},
	"GET stream/consumers/{vhost}":                {allowed: insidersAndWatch, nameless: true},

	"POST warren/ticket":                                       {allowed: everyone},
	"DELETE warren/ticket":                                     {allowed: everyone},
	"GET warren/cluster":                                       {allowed: everyone},
	"GET warren/problems":                                      {allowed: everyone},
	"GET warren/problems/{vhost}":                              {allowed: insidersAndWatch, nameless: true},
	"GET warren/overview/{vhost}":                              {allowed: insidersAndWatch, nameless: true},
	"GET warren/history/{vhost}":                               {allowed: insidersAndWatch, nameless: true},
	"GET warren/history/{vhost}/{name}":                        {allowed: insidersAndAdmins, nameless: true},
	"GET warren/holders/{vhost}":                               {allowed: insidersAndWatch, nameless: true},
	"GET warren/holders/{vhost}/{name}":                        {allowed: insidersAndWatch, nameless: true},
	"GET warren/routes/{vhost}":                                {allowed: insidersAndAdmins, nameless: true},
	"POST warren/transfers":                                    {allowed: everyone},
	"POST warren/queues/{vhost}/{name}/count":                  {allowed: insiders},
	"GET warren/backup":                                        {allowed: onlyAdmins},
	"POST warren/restore":                                      {allowed: onlyAdmins, status: http.StatusBadRequest},
	"GET warren/marks/{name}":                                  {allowed: onlyAdmins},
	"PUT warren/marks/{name}":                                  {allowed: onlyAdmins, body: `{"objects": []}`},
	"PUT warren/queues/{vhost}/{name}/arguments":               {allowed: insiders, body: `{"arguments": {"x-max-length": 9}}`},
	"PUT warren/exchanges/{vhost}/{exchange}/arguments":        {allowed: insiders, body: `{"arguments": {"alternate-exchange": "other"}}`},
	"DELETE warren/queues/{vhost}/{name}":                      {allowed: insiders, status: http.StatusConflict},
	"DELETE warren/vhosts/{vhost}":                             {allowed: onlyAdmins, status: http.StatusConflict},
	"POST warren/bindings/{vhost}/replace":                     {allowed: insiders, body: `{"old": ` + bindingBody + `, "new": ` + bindingBody + `}`},
	"GET warren/imports":                                       {allowed: everyone},
	"GET warren/imports/{vhost}":                               {allowed: insidersAndAdmins},
	"POST warren/imports/{vhost}":                              {allowed: onlyAdmins, body: importBody},
	"POST warren/imports/{vhost}/remove":                       {allowed: onlyAdmins, body: importBody},
	"POST warren/exchanges/{vhost}/{exchange}/explain":         {allowed: insidersAndAdmins, body: `{"routing_key": NAME}`},
	"POST warren/queues/{vhost}/{name}/browse":                 {allowed: insiders},
	"POST warren/queues/{vhost}/{name}/move":                   {allowed: insiders, body: `{"to": {"queue": "consumed"}}`},
	"POST warren/queues/{vhost}/{name}/copy":                   {allowed: insiders, body: `{"to": {"queue": "consumed"}}`},
	"POST warren/queues/{vhost}/{name}/release":                {allowed: insiders},
	"DELETE warren/queues/{vhost}/{name}/consumers/{consumer}": {allowed: insiders, status: 404},
	"DELETE warren/queues/{vhost}/{name}/delayed":              {allowed: insiders},
	"GET warren/exchanges/{vhost}/{exchange}/unroutable":       {allowed: insiders},
	"POST warren/exchanges/{vhost}/{exchange}/tail":            {allowed: insiders, body: `{"duration": 1}`},
}

// tenantDefinitions gives a tenant one object of each kind, all with its own name.
const tenantDefinitions = `{
	"vhosts": [{"name": NAME}],
	"users": [{"name": NAME, "password": "password", "tags": "", "limits": {"max-channels": 99}}],
	"permissions": [{"vhost": NAME, "user": NAME, "configure": ".*", "write": ".*", "read": ".*"} INSIDERS],
	"topic_permissions": [{"vhost": NAME, "user": NAME, "exchange": NAME, "write": ".*", "read": ".*"}],
	"global_parameters": [{"name": "shared/value", "value": 1}],
	"parameters": [
		{"vhost": NAME, "component": "vhost-limits", "name": "limits", "value": {"max-queues": 99}},
		{"vhost": NAME, "component": "shovel", "name": NAME, "value": {"src-uri": "amqp://", "src-queue": "none", "src-predeclared": true,
			"dest-uri": "amqp://", "dest-exchange": "none", "reconnect-delay": 0}},
		{"vhost": NAME, "component": "operator_policy", "name": NAME, "value": {"pattern": "", "definition": {"max-length": 99}}}],
	"policies": [{"vhost": NAME, "name": NAME, "pattern": "", "definition": {"max-length": 99}}],
	"exchanges": [{"vhost": NAME, "name": NAME}],
	"queues": [{"vhost": NAME, "name": NAME}, {"vhost": NAME, "name": "consumed"}],
	"warren_imports": [` + importBody + `],
	"bindings": [
		{"vhost": NAME, "source": NAME, "destination": NAME, "destination_type": "queue", "routing_key": NAME},
		{"vhost": NAME, "source": "amq.direct", "destination": NAME, "destination_type": "exchange"}]
}`

// tenant is a vhost with a user, a connection, a consumer, and a ready, a delayed and an unroutable message.
type tenant struct {
	*brokertest.Broker
	t        *testing.T
	name     string
	insiders []string
	conn     *amqp.Connection
}

// reset makes the tenant anew.
func (w *tenant) reset() {
	api := w.API()
	api.Call(http.MethodDelete, path("vhosts", w.name, "deletion", "protection"), "")
	api.Call(http.MethodDelete, path("vhosts", w.name), "")
	var permissions strings.Builder
	for _, user := range w.insiders {
		permissions.WriteString(`, {"vhost": NAME, "user": "` + user + `", "configure": ".*", "write": ".*", "read": ".*"}`)
	}
	api.Do(http.MethodPost, "/definitions", w.fill(strings.Replace(tenantDefinitions, "INSIDERS", permissions.String(), 1)))
	api.Do(http.MethodPost, path("exchanges", w.name, w.name, "publish"), publication(w.name, "waiting"))
	api.Do(http.MethodPost, path("exchanges", w.name, w.name, "publish"), publicationWith(w.name, "delayed", inAnHour))
	api.Do(http.MethodPost, path("exchanges", w.name, w.name, "publish"), publication("astray", ""))
	w.conn = w.DialAs(w.name, "password", w.name)
	consume(w.t, channel(w.t, w.conn), "consumed")
}

func (w *tenant) fill(text string) string { return strings.ReplaceAll(text, "NAME", quote(w.name)) }

func (w *tenant) connection() string { return w.conn.LocalAddr().String() + " -> " + w.Addr("amqp") }

func (w *tenant) state() string {
	api := w.API()
	return api.Do(http.MethodGet, "/definitions", "") +
		api.Do(http.MethodGet, path("queues", w.name)+"?columns=messages,messages_delayed,consumers,message_stats.deliver_get", "") +
		api.Do(http.MethodGet, path("connections", w.connection())+"?columns=channels", "")
}

// request gives a route's request for this tenant.
func (w *tenant) request(route string) (method, target, body string) {
	c := routeCases[route]
	_, port, _ := strings.Cut(w.Addr("amqp"), ":")
	values := map[string]string{
		"{vhost}": w.name, "{user}": w.name, "{exchange}": w.name, "{name}": w.name, "{connection}": w.connection(),
		"{kind}": "q", "{properties}": strings.ReplaceAll(url.QueryEscape(w.name), "~", "%7E"), "{component}": "vhost-limits",
		"{within}": "1", "{unit}": "days", "{port}": port, "{protocols}": "amqp091", "{password}": "p", "{pattern}": ".*",
	}
	if strings.Contains(route, "{node}") {
		values["{node}"] = nodeName(w.API())
	}
	switch c.name {
	case "":
	case "CHANNEL":
		values["{name}"] = w.connection() + " (1)"
	default:
		values["{name}"] = c.name
	}
	method, pattern, _ := strings.Cut(route, " ")
	segments := strings.Split(pattern, "/")
	for i, segment := range segments {
		if value, variable := values[segment]; variable {
			segments[i] = value
		}
	}
	return method, path(segments...), w.fill(c.body)
}

func (c routeCase) succeeded(status int) bool {
	return status == c.status || c.status == 0 && status/100 == 2
}

func TestEveryRouteHasACase(t *testing.T) {
	routes := management.RoutePatterns()
	for _, route := range routes {
		if _, known := routeCases[route]; !known {
			t.Errorf("%q is missing from routeCases", route)
		}
	}
	if len(routeCases) > len(routes) {
		t.Errorf("routeCases has %d rows for %d routes", len(routeCases), len(routes))
	}
}

func TestNobodyReadsOrChangesAVhostThatIsNotTheirs(t *testing.T) {
	t.Parallel()
	w := &tenant{Broker: brokertest.Start(t), t: t, name: "secret"}
	w.API().Do(http.MethodPut, "/vhosts/elsewhere", "")
	tags := append([]string{"", "impersonator"}, anyTag...)
	for _, tag := range tags {
		w.API().AddUser("inside-"+tag, tag)
		w.API().AddUser("outside-"+tag, tag, "elsewhere")
		w.insiders = append(w.insiders, "inside-"+tag)
	}
	w.reset()
	for _, route := range management.RoutePatterns() {
		c := routeCases[route]
		w.expectRefused(route, "nobody")
		for _, tag := range tags {
			for user, permitted := range map[string][]string{"inside-" + tag: c.inside, "outside-" + tag: c.outside} {
				if !slices.Contains(permitted, tag) {
					w.expectRefused(route, user)
					continue
				}
				reply := w.expectServed(route, user)
				if strings.HasPrefix(user, "outside") && !slices.Contains(monitors, tag) && strings.Contains(reply, w.name) {
					t.Errorf("%s shows the tenant to %s: %s", route, user, reply)
				}
			}
		}
	}
}

func (w *tenant) expectRefused(route, user string) {
	method, target, body := w.request(route)
	var before string
	if method != http.MethodGet {
		before = w.state()
	}
	if status, reply := w.APIAs(user, user).Call(method, target, body); status != http.StatusUnauthorized {
		w.t.Fatalf("%s as %s gave %d %s, want 401", route, user, status, reply)
	}
	if method != http.MethodGet && w.state() != before {
		w.t.Fatalf("%s as %s was refused, yet changed something", route, user)
	}
}

func (w *tenant) expectServed(route, user string) string {
	method, target, body := w.request(route)
	status, reply := w.APIAs(user, user).Call(method, target, body)
	if !routeCases[route].succeeded(status) {
		w.t.Fatalf("%s %s as %s gave %d %s", method, target, user, status, reply)
	}
	if method != http.MethodGet {
		w.reset()
	}
	return reply
}

func TestOddNamesWorkThroughEveryRoute(t *testing.T) {
	for _, name := range []string{"a/b", "100%", "%2F", "a+b", "#", "..", ".", "a b", "очередь/队列", `a/../b?c=d&e~"<f>\`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := &tenant{Broker: brokertest.Start(t), t: t, name: name}
			w.reset()
			for _, route := range management.RoutePatterns() {
				reply := w.expectServed(route, "guest")
				named := strings.Contains(route, "{vhost}") || strings.Contains(route, "{user}")
				if strings.HasPrefix(route, "GET") && named && !routeCases[route].nameless &&
					!strings.Contains(reply, strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(quote(name))) {
					t.Errorf("%s does not give the name back: %s", route, reply)
				}
			}
		})
	}
}
