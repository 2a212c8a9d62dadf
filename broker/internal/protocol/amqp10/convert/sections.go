// Package convert turns an AMQP 1.0 message into the broker's own message form, and back again.
package convert

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// MaxEnvelopeBytes limits all of a message that is not the content of its body, as sent and as converted.
const MaxEnvelopeBytes = 120 << 10

var (
	// ErrEnvelopeTooLarge is a message over MaxEnvelopeBytes.
	ErrEnvelopeTooLarge = fmt.Errorf("the message's properties, annotations and footer are over the limit of %d bytes", MaxEnvelopeBytes)
	errNoBody           = errors.New("message has no body")
	errSectionOrder     = errors.New("the message's sections are out of order, repeated or unknown")
	errSectionType      = errors.New("a section of the message is of the wrong type")
)

// sections is a message as it was sent. Each codec.Value is a section's content, and each []byte is whole sections.
type sections struct {
	header, annotations, properties, application codec.Value
	// bare is the properties and the application properties.
	bare   []byte
	body   []byte
	footer []byte
	// bodyKind is what the body's sections are, and bodyBytes the size of what is in them.
	bodyKind  codec.Descriptor
	bodyBytes int
}

// split checks all but what is inside the body, which the broker never reads.
func (s *sections) split(payload []byte) error {
	var last codec.Descriptor
	for rest := payload; len(rest) > 0; {
		section, after := codec.Split(rest)
		if section == nil {
			return codec.ErrMalformed
		}
		kind, content := section.Described()
		repeats := kind == codec.Data || kind == codec.Sequence
		if kind < codec.Header || kind > codec.Footer || kind < last || kind == last && !repeats {
			return errSectionOrder
		}
		// Sections that belong together are neighbours, so each run of them ends where this one does.
		end := len(payload) - len(after)
		extend := func(run []byte) []byte { return payload[end-len(section)-len(run) : end] }
		switch kind {
		case codec.Header:
			s.header = content
		case codec.MessageAnnotations:
			s.annotations = content
		case codec.Properties:
			s.properties, s.bare = content, extend(s.bare)
		case codec.ApplicationProperties:
			s.application, s.bare = content, extend(s.bare)
		case codec.Data, codec.Sequence, codec.AMQPValue:
			if s.body != nil && kind != s.bodyKind {
				return errSectionOrder
			}
			s.body, s.bodyKind = extend(s.body), kind
		case codec.Footer:
			s.footer = section
		}
		if err := s.check(kind, content, section); err != nil {
			return err
		}
		if end-s.bodyBytes > MaxEnvelopeBytes {
			return ErrEnvelopeTooLarge
		}
		last, rest = kind, after
	}
	if s.body == nil {
		return errNoBody
	}
	return nil
}

func (s *sections) check(kind codec.Descriptor, content, section codec.Value) error {
	wanted := codec.Map
	switch kind {
	case codec.Data:
		if s.bodyBytes += len(content.Bytes()); content.Kind() != codec.Binary && content.Kind() != codec.Null {
			return errSectionType
		}
		return nil
	case codec.Sequence, codec.AMQPValue:
		s.bodyBytes += len(section)
		return nil
	case codec.Header, codec.Properties:
		wanted = codec.List
	}
	if content.Kind() != wanted && content.Kind() != codec.Null {
		return errSectionType
	}
	return content.Validate()
}
