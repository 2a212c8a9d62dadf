package management

import (
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
)

type peerView struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort uint16 `json:"peer_port"`
}

func viewPeer(p *engine.Peer) peerView {
	return peerView{p.Name(), p.Remote.Addr().String(), p.Remote.Port()}
}

type connectionView struct {
	peerView
	Host        string `json:"host"`
	Port        uint16 `json:"port"`
	Vhost       string `json:"vhost"`
	User        string `json:"user"`
	Node        string `json:"node"`
	Type        string `json:"type"`
	State       string `json:"state"`
	Protocol    string `json:"protocol"`
	Mechanism   string `json:"auth_mechanism"`
	Properties  table  `json:"client_properties"`
	GivenName   string `json:"user_provided_name,omitempty"`
	ConnectedAt int64  `json:"connected_at"`
	Channels    int    `json:"channels"`
	ChannelMax  int    `json:"channel_max"`
	FrameMax    int    `json:"frame_max"`
	Timeout     int    `json:"timeout"`
	Received    uint64 `json:"recv_oct"`
	Sent        uint64 `json:"send_oct"`
	TLS         bool   `json:"ssl"`
	TLSVersion  string `json:"ssl_protocol,omitempty"`
	TLSCipher   string `json:"ssl_cipher,omitempty"`
	Subject     string `json:"peer_cert_subject,omitempty"`
}

func (r *request) viewConnection(c *engine.ConnectionState) connectionView {
	p := c.Peer
	givenName, _ := p.Properties.Get("connection_name").Text()
	v := connectionView{
		peerView: viewPeer(p), Host: p.Local.Addr().String(), Port: p.Local.Port(), Vhost: c.Vhost, User: c.User,
		Node: r.Node.Name, Type: "network", State: "running", Protocol: p.Protocol, Mechanism: p.Mechanism,
		Properties: table(p.Properties), GivenName: string(givenName), ConnectedAt: c.Opened.UnixMilli(),
		Channels: c.Channels, ChannelMax: p.ChannelMax, FrameMax: p.FrameMax, Timeout: int(p.Heartbeat.Seconds()),
		Received: c.BytesReceived, Sent: c.BytesSent,
		TLS: p.TLSVersion != "", TLSVersion: strings.Replace(p.TLSVersion, "TLS ", "tlsv", 1), TLSCipher: p.TLSCipher, Subject: p.CertificateSubject,
	}
	if c.Blocked {
		v.State = "blocked"
	}
	return v
}

type channelView struct {
	Name string `json:"name"`
	engine.ChannelState
	Node            string         `json:"node"`
	State           string         `json:"state"`
	Connection      peerView       `json:"connection_details"`
	Stats           clientStats    `json:"message_stats"`
	ConsumerDetails []consumerView `json:"consumer_details,omitzero"`
}

func (r *request) viewChannel(c *engine.ChannelState) channelView {
	return channelView{c.ChannelName(c.Number), *c, r.Node.Name, "running", viewPeer(c.Peer), viewClientStats(&c.Traffic), nil}
}

type channelDetails struct {
	peerView
	Connection string `json:"connection_name"`
	GivenName  string `json:"user_provided_name,omitempty"`
	Number     int    `json:"number"`
	Node       string `json:"node"`
	User       string `json:"user"`
}

func (r *request) viewChannelOf(c engine.ClientInfo, number int) channelDetails {
	givenName, _ := c.Peer.Properties.Get("connection_name").Text()
	v := channelDetails{viewPeer(c.Peer), c.Peer.Name(), string(givenName), number, r.Node.Name, c.User}
	v.Name = c.ChannelName(number)
	return v
}

type consumerView struct {
	Tag   string `json:"consumer_tag"`
	Queue struct {
		Name  string `json:"name"`
		Vhost string `json:"vhost"`
	} `json:"queue"`
	Channel     channelDetails `json:"channel_details"`
	AckRequired bool           `json:"ack_required"`
	Exclusive   bool           `json:"exclusive"`
	Prefetch    int            `json:"prefetch_count"`
	// SharedPrefetch is its channel's. ByCredit says that its protocol has flow control in place of a prefetch.
	SharedPrefetch int    `json:"global_prefetch_count,omitempty"`
	ByCredit       bool   `json:"by_credit,omitempty"`
	Active         bool   `json:"active"`
	Activity       string `json:"activity_status"`
	Arguments      table  `json:"arguments"`
	// Timeout is in milliseconds. With zero, a delivery may stay unacknowledged while its channel is open.
	Timeout int64               `json:"consumer_timeout"`
	Stream  *engine.StreamPlace `json:"stream,omitempty"`
}

func (r *request) viewConsumer(c *engine.ConsumerState) consumerView {
	v := consumerView{Tag: c.Tag, AckRequired: !c.NoAck, Exclusive: c.Exclusive, Prefetch: c.Prefetch, SharedPrefetch: c.SharedPrefetch, ByCredit: c.FlowControl != nil,
		Active: !c.Waiting && !c.TimedOut, Activity: "up", Arguments: table(c.Arguments), Timeout: c.Timeout, Stream: c.Place}
	v.Queue.Name, v.Queue.Vhost, v.Channel = c.Queue, c.Vhost, r.viewChannelOf(c.ClientInfo, c.Channel)
	switch {
	case c.TimedOut:
		v.Activity = "timeout"
	case c.Waiting:
		v.Activity = "waiting"
	case c.SingleActive:
		v.Activity = "single_active"
	}
	return v
}

// selectConnections picks the connections that the path names. Without one of the tags a user gets only its own.
func (r *request) selectConnections(tags []string) (engine.ClientFilter, error) {
	vhost, byVhost := r.parameters["vhost"]
	user, byUser := r.parameters["user"]
	name, byName := r.parameters["connection"]
	named := func(o engine.ClientInfo) bool {
		return (!byVhost || o.Vhost == vhost) && (!byUser || o.User == user) && (!byName || o.Peer.Name() == name)
	}
	privileged := r.user.HasTag(tags...)
	if byName {
		found := r.Engine.Connections(named)
		if len(found) == 0 {
			return nil, errNotFound
		}
		user, byUser = found[0].User, true
	}
	if byUser && user != r.user.Name && !privileged {
		return nil, unauthorized("for the connections of others, user '%s' needs one of the tags %s", r.user.Name, strings.Join(tags, ", "))
	}
	var err error
	if byVhost {
		_, err = r.Engine.Vhost(vhost)
	}
	return func(o engine.ClientInfo) bool { return (privileged || o.User == r.user.Name) && named(o) }, err
}

func listClients[State, View any](r *request, read func(engine.ClientFilter) []State, view func(*State) View) ([]View, error) {
	selected, err := r.selectConnections(monitoringTags)
	if err != nil {
		return nil, err
	}
	return mapSlice(read(selected), view), nil
}

func (r *request) connections() ([]connectionView, error) {
	return listClients(r, r.Engine.Connections, r.viewConnection)
}

func (r *request) closeConnections() (any, error) {
	selected, err := r.selectConnections(adminTags)
	if err == nil {
		// Clients and their tests know these words of RabbitMQ's.
		r.Engine.Disconnect(selected, cmp.Or(r.http.Header.Get("X-Reason"), "Closed via management plugin"))
	}
	return nil, err
}

func (r *request) channels() ([]channelView, error) {
	return listClients(r, r.Engine.Channels, r.viewChannel)
}

func (r *request) getChannel() (any, error) {
	r.parameters["connection"], _, _ = strings.Cut(r.name(), " (")
	channels, err := r.channels()
	channel, err := first(slices.DeleteFunc(channels, func(c channelView) bool { return c.Name != r.name() }), err)
	if err != nil {
		return nil, err
	}
	consumers, err := r.consumers()
	channel.ConsumerDetails = slices.DeleteFunc(consumers, func(c consumerView) bool { return c.Channel.Name != r.name() })
	return channel, err
}

func (r *request) consumers() ([]consumerView, error) {
	return listClients(r, r.Engine.Consumers, r.viewConsumer)
}

type holderView struct {
	Queue     string         `json:"queue"`
	Channel   channelDetails `json:"channel_details"`
	Tag       string         `json:"consumer_tag,omitempty"`
	Cancelled bool           `json:"cancelled,omitempty"`
	Messages  int64          `json:"messages"`
	HeldFor   int64          `json:"held_for"`
}

// holders shows those of every user, as a queue's consumer_details do.
func (r *request) holders() ([]holderView, error) {
	holders, err := r.Engine.Holders(r.vhost(), r.name())
	return mapSlice(holders, func(h *engine.Holder) holderView {
		return holderView{h.Queue, r.viewChannelOf(h.ClientInfo, h.Channel), h.Tag, h.Cancelled, h.Messages, h.HeldFor}
	}), err
}
