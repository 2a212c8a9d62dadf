package mqtt

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// The reason codes of MQTT 5. Those from unspecifiedError on are failures.
const (
	success                = 0x00
	noMatchingSubscribers  = 0x10
	noSubscriptionExisted  = 0x11
	unspecifiedError       = 0x80
	malformedPacket        = 0x81
	protocolError          = 0x82
	implementationSpecific = 0x83
	unsupportedVersion     = 0x84
	clientIDNotValid       = 0x85
	badCredentials         = 0x86
	notAuthorized          = 0x87
	serverUnavailable      = 0x88
	serverShuttingDown     = 0x8B
	badAuthMethod          = 0x8C
	keepAliveTimeout       = 0x8D
	sessionTakenOver       = 0x8E
	topicFilterInvalid     = 0x8F
	topicNameInvalid       = 0x90
	topicAliasInvalid      = 0x94
	packetTooLarge         = 0x95
	quotaExceeded          = 0x97
	administrativeAction   = 0x98
	qosNotSupported        = 0x9B
)

// returnCodes has what a CONNACK of MQTT 3 says in place of each reason code.
var returnCodes = map[byte]byte{
	success: 0, unsupportedVersion: 1, clientIDNotValid: 2, serverUnavailable: 3, badCredentials: 4, notAuthorized: 5, quotaExceeded: 5,
}

// maxReasonString is the most bytes of an error's text that a client is sent.
const maxReasonString = 1024

// failure is an error that has a reason code of its own.
type failure struct {
	code byte
	text string
}

func (f *failure) Error() string { return f.text }

func failf(code byte, format string, args ...any) error {
	return &failure{code, fmt.Sprintf(format, args...)}
}

// reasonCodeOf gives the code for a DISCONNECT and, unless the broker is unavailable, for an acknowledgement.
func reasonCodeOf(err error) byte {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.code
	}
	switch kind := engine.KindOf(err); {
	case errors.Is(err, errTakenOver):
		return sessionTakenOver
	case errors.Is(err, engine.ErrShutdown):
		return serverShuttingDown
	case errors.Is(err, transport.ErrMissedHeartbeats):
		return keepAliveTimeout
	case kind == engine.Unavailable:
		return unspecifiedError
	case kind == engine.Forced:
		return administrativeAction
	case kind == engine.AccessRefused:
		return notAuthorized
	case kind == engine.NotAllowed:
		return quotaExceeded
	default:
		return implementationSpecific
	}
}

// isUnavailable tells a failure of the broker, which may pass, from a refusal of what the client asked for.
func isUnavailable(err error) bool {
	if _, refused := errors.AsType[*failure](err); refused || err == nil {
		return false
	}
	return engine.KindOf(err) == engine.Unavailable || engine.KindOf(err) == engine.Forced
}

// reasonString leaves out the characters for which a client may take a packet as malformed.
func reasonString(reason error) string {
	text := reason.Error()
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), maxReasonString)], "?"))
}

// appendReply appends a packet of MQTT 5 whose only property is the reason, if there is one, and if the client takes it.
// It reports false, and appends nothing, if the packet is too large for the client even without that.
func (c *connection) appendReply(out []byte, kind byte, head []byte, reason error, codes ...byte) (_ []byte, fits bool) {
	var encoded []byte
	if reason != nil && (c.v5.wantsReasons || kind == typeConnAck || kind == typeDisconnect) {
		encoded = appendText([]byte{propertyReasonString}, reasonString(reason))
	}
	length := len(head) + sizeWithLength(len(encoded)) + len(codes)
	switch {
	case 1+sizeWithLength(length) <= c.v5.maxPacketSize:
		return append(appendProperties(append(appendFixedHeader(out, kind, 0, length), head...), encoded), codes...), true
	case encoded != nil:
		return c.appendReply(out, kind, head, nil, codes...)
	default:
		return out, false
	}
}

// warnOnce logs the first thing of a connection that is refused while it stays open.
func (c *connection) warnOnce(text string, reason error) {
	if !c.v5.warned.Swap(true) {
		c.Logger.Warn(text, "connection", c.Peer.Name(), "client", c.key.clientID, "reason", reason)
	}
}
