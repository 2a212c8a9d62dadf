package message

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
)

const everyProperty = "\xff\xfc" + "\x04json" + "\x04gzip" + "\x00\x00\x00\x03\x01kV" + "\x02" + "\x09" + "\x04corr" + "\x05reply" +
	"\x0260" + "\x02id" + "\x00\x00\x00\x00\x00\x00\x01\x00" + "\x04kind" + "\x04user" + "\x03app" + "\x00"

func TestEveryPropertyIsReadAndWritten(t *testing.T) {
	want := Properties{
		Present: 0xfffc, ContentType: []byte("json"), ContentEncoding: []byte("gzip"), Headers: Table("\x01kV"),
		DeliveryMode: Persistent, Priority: 9, CorrelationID: []byte("corr"), ReplyTo: []byte("reply"), Expiration: []byte("60"),
		MessageID: []byte("id"), Timestamp: 256, Type: []byte("kind"), UserID: []byte("user"), AppID: []byte("app"), ClusterID: []byte{},
	}
	var got Properties
	if err := ParseProperties([]byte(everyProperty), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if encoded := want.Encode(); string(encoded) != everyProperty {
		t.Errorf("encoded as %q", encoded)
	}
	if err := ParseProperties([]byte{0, 0}, &got); err != nil || !reflect.DeepEqual(got, Properties{}) {
		t.Errorf("parsing no properties left %+v, %v", got, err)
	}
}

func TestMalformedPropertiesAreRefusedWithTheirCause(t *testing.T) {
	causes := map[string]string{"\x00\x01": "unknown flags", "\x00\x00ab": "2 bytes follow", "\x20\x00\xff\xff\xff\xff": "cut short"}
	for size := range len(everyProperty) {
		causes[everyProperty[:size]] = "cut short"
	}
	for encoded, cause := range causes {
		if err := ParseProperties([]byte(encoded), &Properties{}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %s", encoded, err, cause)
		}
	}
}

func TestChangingPropertiesLeavesTheMessageAlone(t *testing.T) {
	m := Message{Properties: []byte(everyProperty)}
	p := m.Decoded()
	p.SetHeaders(p.Headers.Append("more", Int(1)))
	if p.SetText(AppID, strings.Repeat("a", MaxShortString)) != nil || p.SetText(Type, strings.Repeat("a", MaxShortString+1)) == nil {
		t.Error("the limit on a text property is not MaxShortString")
	}
	changed := (&Message{Properties: p.Encode()}).Decoded()
	if !reflect.DeepEqual(changed, p) || string(m.Properties) != everyProperty {
		t.Errorf("the copy has %+v and the original %q", changed, m.Properties)
	}
}

func TestReadingAMessageAllocatesNothing(t *testing.T) {
	encoded := []byte(everyProperty)
	allocations := testing.AllocsPerRun(100, func() {
		var p Properties
		if ParseProperties(encoded, &p) != nil || p.Headers.Validate() != nil || p.Headers.Get("k") == nil {
			t.Error("the header was not found")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestACloneOutlivesTheReadBuffer(t *testing.T) {
	over := func(buffer []byte) *Message {
		return &Message{Exchange: "x", RoutingKey: buffer[:3], Properties: buffer[3:5], Annotations: buffer[5:8], Body: buffer[8:]}
	}
	const parts = "key\x00\x00\x01nVbody"
	buffer := []byte(parts)
	clone := over(buffer).Clone()
	clear(buffer)
	_ = clone.Annotations.Append("", Void())
	if !reflect.DeepEqual(clone, over([]byte(parts))) || clone.Size() != 1+len(parts) {
		t.Errorf("the clone is %+v, of %d bytes", clone, clone.Size())
	}
}

func FuzzProperties(f *testing.F) {
	f.Add([]byte(everyProperty))
	f.Add([]byte("\x10\x00\x02"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var p Properties
		if ParseProperties(encoded, &p) == nil && !bytes.Equal(p.Encode(), encoded) {
			t.Errorf("encoded again as %q", p.Encode())
		}
	})
}
