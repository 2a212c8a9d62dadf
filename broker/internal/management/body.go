package management

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// maxBodyBytes limits every request but a publish and an import.
const maxBodyBytes = 1 << 20

var byteOrderMark = []byte("\ufeff")

// decode reads the request's JSON, which must have the required keys. An empty body counts as {}.
func (r *request) decode(into any, required ...string) error {
	text, err := r.read(maxBodyBytes)
	return cmp.Or(err, decodeObject(text, into, required...))
}

func (r *request) read(limit int64) ([]byte, error) {
	tooLarge := badRequest("the request's body is over the limit of %d bytes", limit)
	if r.http.ContentLength > limit {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(r.reply, r.http.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, badRequest("reading the request's body: %v", err)
	}
	return body, nil
}

func decodeObject(text []byte, into any, required ...string) error {
	text = bytes.TrimPrefix(text, byteOrderMark)
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	if !utf8.Valid(text) {
		return badRequest("the body is not UTF-8; save it in that encoding")
	}
	var present map[string]presence
	if err := json.Unmarshal(text, &present); err != nil {
		return explainJSON(text, err)
	}
	for _, key := range required {
		if !present[key] {
			return badRequest("the key %q is missing", key)
		}
	}
	if err := json.Unmarshal(text, into); err != nil {
		return explainJSON(text, err)
	}
	return nil
}

// presence notes that a key has a value, without keeping it.
type presence bool

func (p *presence) UnmarshalJSON(text []byte) error {
	*p = string(text) != "null"
	return nil
}

func explainJSON(text []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return badRequest("not JSON, on line %d: %v", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return badRequest("a JSON object is expected, not a JSON %s", mismatch.Value)
		}
		return badRequest("%q cannot be a JSON %s", mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:], mismatch.Value)
	}
	return badRequest("%v", err)
}

// flag is a boolean, which rabbitmqadmin sends as a string.
type flag bool

func (f *flag) UnmarshalJSON(text []byte) error {
	switch strings.Trim(string(text), `"`) {
	case "true":
		*f = true
	case "false":
		*f = false
	case "null":
	default:
		return fmt.Errorf("%.40s is not true or false", text)
	}
	return nil
}

// integer is a whole number, which rabbitmqadmin sends as a string.
type integer int64

func (n *integer) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	parsed, err := strconv.ParseInt(strings.TrimSuffix(strings.Trim(string(text), `"`), ".0"), 10, 64)
	if err != nil {
		return fmt.Errorf("%.40s is not a whole number", text)
	}
	*n = integer(parsed)
	return nil
}

// tagList is a list of tags, which may come as one string with commas.
type tagList []string

func (t *tagList) UnmarshalJSON(text []byte) error {
	var tags []string
	var joined string
	if json.Unmarshal(text, &joined) == nil {
		tags = strings.Split(joined, ",")
	} else if json.Unmarshal(text, &tags) != nil {
		return fmt.Errorf("tags must be a list of strings, not %.40s", text)
	}
	*t = nil
	for _, tag := range tags {
		if tag = strings.TrimSpace(tag); tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

func (t tagList) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// table is a field table. RabbitMQ writes an empty one as [] in places.
type table message.Table

func (t *table) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	fields, isObject := value.(map[string]any)
	if items, isList := value.([]any); !isObject && value != nil && (!isList || len(items) > 0) {
		return fmt.Errorf("%.40s is not a JSON object", text)
	}
	encoded, err := message.TableOf(fields)
	*t = table(encoded)
	return err
}

// commonTables has the JSON of the tables that most objects in a long list have.
var commonTables = func() map[string][]byte {
	common := map[string][]byte{"": []byte("{}")}
	for _, kind := range arguments.QueueTypes() {
		onlyType := message.Table{}.Append(arguments.QueueType, message.Text(kind))
		common[string(onlyType)] = fmt.Appendf(nil, "{%q:%q}", arguments.QueueType, kind)
	}
	return common
}()

// JSONMap implements query.Object.
func (t table) JSONMap() map[string]any { return message.Table(t).JSONMap() }

func (t table) MarshalJSON() ([]byte, error) {
	if text, common := commonTables[string(t)]; common {
		return text, nil
	}
	return json.Marshal(t.JSONMap())
}

// decodeExactly is decode that refuses unknown keys, since a misspelt filter would select everything.
func (r *request) decodeExactly(into any) error {
	text, err := r.read(maxBodyBytes)
	if err := cmp.Or(err, decodeObject(text, into)); err != nil || len(bytes.TrimSpace(text)) == 0 {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, byteOrderMark)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return badRequest("%v", err)
	}
	return nil
}
