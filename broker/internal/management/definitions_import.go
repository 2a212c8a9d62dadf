package management

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
)

const (
	maxDefinitionsBytes = 64 << 20
	// maxProblems is how many of an import's problems are named.
	maxProblems = 20
)

// importer turns a definitions file into the engine's form, and notes what it cannot.
type importer struct {
	engine.Definitions
	// into is the vhost in the path, which takes the place of any in the file.
	into *string
	// by is the user who imports.
	by       string
	problems []error
}

// section reads one item of a list in a definitions file.
type section struct {
	read func(*importer, []byte) error
	// global marks a list that an import into one vhost does not take.
	global bool
}

var sections = map[string]section{
	"users":             {(*importer).readUser, true},
	"vhosts":            {(*importer).readVhost, true},
	"permissions":       {(*importer).readPermission, true},
	"topic_permissions": {(*importer).readTopicPermission, true},
	"global_parameters": {(*importer).readGlobalParameter, true},
	"warren_imports":    {(*importer).readImport, true},
	"parameters":        {(*importer).readParameter, false},
	"policies":          {(*importer).readPolicy, false},
	"exchanges":         {(*importer).readExchange, false},
	"queues":            {(*importer).readQueue, false},
	"bindings":          {(*importer).readBinding, false},
}

func (r *request) importDefinitions() (any, error) {
	text, err := r.readUpload()
	if err != nil {
		return nil, err
	}
	im := importer{by: r.user.Name}
	if vhost, single := r.parameters["vhost"]; single {
		if _, err := r.Engine.Vhost(vhost); err != nil {
			return nil, err
		}
		im.into = &vhost
	}
	if err := im.readFile(text); err != nil {
		return nil, err
	}
	if problems := append(im.problems, r.Engine.CheckDefinitions(&im.Definitions)...); len(problems) > 0 {
		named := mapSlice(problems[:min(len(problems), maxProblems)], func(err *error) string { return fmt.Sprintf("%.1000v", *err) })
		if len(problems) > maxProblems {
			named = append(named, "and more")
		}
		return nil, badRequest("nothing was imported: %s", strings.Join(named, "; "))
	}
	return nil, r.Engine.ImportDefinitions(r.user.Name, &im.Definitions)
}

// readUpload gives the body or, of a form, the field named file.
func (r *request) readUpload() ([]byte, error) {
	body, err := r.read(maxDefinitionsBytes)
	mediaType, options, _ := mime.ParseMediaType(r.http.Header.Get("Content-Type"))
	if err != nil || mediaType != "multipart/form-data" {
		return body, err
	}
	for form := multipart.NewReader(bytes.NewReader(body), options["boundary"]); ; {
		part, err := form.NextPart()
		if err == nil && part.FormName() == "file" {
			if body, err = io.ReadAll(part); err == nil {
				return body, nil
			}
		}
		if err != nil {
			return nil, badRequest("the form has no whole field named file: %v", err)
		}
	}
}

func (im *importer) readFile(text []byte) error {
	if len(bytes.TrimSpace(bytes.TrimPrefix(text, byteOrderMark))) == 0 {
		return badRequest("the definitions are empty")
	}
	var file map[string]json.RawMessage
	if err := decodeObject(text, &file); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(file)) {
		var items []json.RawMessage
		isList := json.Unmarshal(file[name], &items) == nil
		switch s, known := sections[name]; {
		case known && !isList:
			im.problems = append(im.problems, fmt.Errorf("%q must be a list", name))
		case len(items) == 0: // an empty list, or a word on where the file is from
		case !known:
			im.problems = append(im.problems, fmt.Errorf("the section %q is not supported", name))
		case s.global && im.into != nil:
			im.problems = append(im.problems, fmt.Errorf("%q cannot go into one vhost: remove it, or import with no vhost", name))
		default:
			im.readItems(name, s, items)
		}
	}
	return nil
}

func (im *importer) readItems(name string, s section, items []json.RawMessage) {
	for i := 0; i < len(items) && len(im.problems) <= maxProblems; i++ {
		if err := s.read(im, items[i]); err != nil {
			im.problems = append(im.problems, fmt.Errorf("%s[%d]: %w", name, i, err))
		}
	}
}

// readInVhost decodes an item that belongs in a vhost, and gives that vhost's definitions. With an error it gives
// some that are no part of the import.
func (im *importer) readInVhost(text []byte, item any, vhost *string, required ...string) (*engine.VhostDefinitions, error) {
	err := decodeObject(text, item, required...)
	if im.into != nil {
		*vhost = *im.into
	}
	if err != nil || *vhost == "" {
		return &engine.VhostDefinitions{}, cmp.Or(err, errors.New(`the key "vhost" is missing: add it, or import into one vhost`))
	}
	return im.In(*vhost), nil
}

func (im *importer) readUser(text []byte) error {
	var d userDefinition
	if err := decodeObject(text, &d, "name"); err != nil {
		return err
	}
	user, err := d.spec()
	im.Users = append(im.Users, user)
	return err
}

func (im *importer) readVhost(text []byte) error {
	var d vhostDefinition
	if err := decodeObject(text, &d, "name"); err != nil {
		return err
	}
	im.Vhosts = append(im.Vhosts, d.spec())
	return nil
}

func (im *importer) readPermission(text []byte) error {
	var p auth.Permission
	in, err := im.readInVhost(text, &p, &p.Vhost, "user", "configure", "write", "read")
	in.Permissions = append(in.Permissions, p)
	return err
}

func (im *importer) readTopicPermission(text []byte) error {
	var p auth.TopicPermission
	in, err := im.readInVhost(text, &p, &p.Vhost, "user", "exchange", "write", "read")
	in.TopicPermissions = append(in.TopicPermissions, p)
	return err
}

func (im *importer) readGlobalParameter(text []byte) error {
	var p catalog.Parameter
	err := decodeObject(text, &p, "name", "value")
	if err == nil && p.Name != catalog.ClusterID { // which tells brokers apart
		im.Parameters = append(im.Parameters, p)
	}
	return err
}

func (im *importer) readParameter(text []byte) error {
	var p parameterDefinition[json.RawMessage]
	in, err := im.readInVhost(text, &p, &p.Vhost, "component", "name", "value")
	switch {
	case err != nil:
		return err
	case p.Component == limitsComponent:
		return json.Unmarshal(p.Value, (*limitSet)(&in.Limits))
	case p.Component == shovelComponent:
		return im.readShovel(&p)
	case p.Component != operatorPolicyComponent:
		return fmt.Errorf("'%s': %w", p.Name, unsupportedComponent(p.Component))
	}
	var d policyDefinition
	if err := decodeObject(p.Value, &d, "pattern", "definition"); err != nil {
		return err
	}
	d.Vhost, d.Name = p.Vhost, p.Name
	in.Policies = append(in.Policies, operatorPolicies.spec(&d))
	return nil
}

func (im *importer) readPolicy(text []byte) error {
	var d policyDefinition
	in, err := im.readInVhost(text, &d, &d.Vhost, "name", "pattern", "definition")
	in.Policies = append(in.Policies, regularPolicies.spec(&d))
	return err
}

func (im *importer) readExchange(text []byte) error {
	d := exchangeDefinition{Durable: true}
	in, err := im.readInVhost(text, &d, &d.Vhost, "name")
	in.Exchanges = append(in.Exchanges, d.spec())
	return err
}

func (im *importer) readQueue(text []byte) error {
	d := queueDefinition{Durable: true}
	in, err := im.readInVhost(text, &d, &d.Vhost, "name")
	in.Queues = append(in.Queues, d.spec())
	return err
}

func (im *importer) readBinding(text []byte) error {
	var d bindingDefinition
	in, err := im.readInVhost(text, &d, &d.Vhost, "source", "destination", "destination_type")
	if err != nil {
		return err
	}
	b, err := d.spec()
	if implicit := b.Source == "" && !b.ToExchange && b.RoutingKey == b.Destination; err == nil && !implicit {
		in.Bindings = append(in.Bindings, b)
	}
	return err
}

func (im *importer) readImport(text []byte) error {
	var d importDefinition
	if err := decodeObject(text, &d, "vhost", "source_vhost", "source", "destination"); err != nil {
		return err
	} else if d.SourceVhost == "" {
		return errNoExporter
	}
	i, err := d.into(d.Vhost)
	if err == nil {
		im.Imports = append(im.Imports, i)
	}
	return err
}
