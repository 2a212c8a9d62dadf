package manage

import (
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

// properties has the names that a request's body may have, each with the *bool, *string or *message.Table that it sets.
type properties map[string]any

func (p properties) read(object string, body codec.Value) error {
	if body.Kind() != codec.Map {
		return fail(http.StatusBadRequest, "the request's body must be a value that is a map of the %s's properties", object)
	}
	for key, value := range body.Pairs() {
		var wanted string
		switch into := p[string(key.Text())].(type) {
		case *bool:
			if *into = value.True(); value.Kind() != codec.Bool {
				wanted = "a boolean"
			}
		case *string:
			if *into = string(value.Text()); value.Kind() != codec.String {
				wanted = "a string"
			}
		case *message.Table:
			*into, wanted = readArguments(value)
		default:
			wanted = "left out, since there is none of that name"
		}
		if wanted != "" {
			return fail(http.StatusBadRequest, "bad %s property %.255q: it must be %s", object, key.Text(), wanted)
		}
	}
	return nil
}

// readArguments gives the arguments, or else what they should have been.
func readArguments(v codec.Value) (arguments message.Table, wanted string) {
	if v.Kind() != codec.Map && v.Kind() != codec.Null {
		return nil, "a map"
	}
	for key := range v.Pairs() {
		if name := key.Text(); name == nil || len(name) > message.MaxShortString {
			return nil, "a map whose keys are text of at most 255 bytes"
		}
	}
	if arguments = convert.AppendTable(nil, v); len(arguments) > convert.MaxEnvelopeBytes {
		return nil, "at most 120 KiB as an AMQP 0-9-1 table"
	}
	return arguments, ""
}

// checkName refuses a name that AMQP 0-9-1 could not use, since it is too long or would lose its line breaks.
func checkName(object, name string) error {
	if err := catalog.CheckName(object+" name", name); err != nil {
		return fail(http.StatusBadRequest, "%v", err)
	}
	if strings.ContainsAny(name, "\r\n") {
		return fail(http.StatusBadRequest, "bad %s name %q: it may have no line feed or carriage return", object, name)
	}
	return nil
}

func isReserved(name string) bool { return strings.HasPrefix(name, "amq.") }

func reservedError(object, name string) error {
	return fail(http.StatusForbidden, "%s '%s' starts with reserved prefix 'amq.'", object, name)
}

func appendString(e codec.Encoder, text string) codec.Encoder {
	return e.String(strings.ToValidUTF8(text, string(utf8.RuneError)))
}
