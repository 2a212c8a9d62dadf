package main

import (
	"io"
	"strings"
	"testing"
)

func TestByDefaultOnlyTheUsualPortsAreOpenAndOnlyToLoopback(t *testing.T) {
	o, err := parseFlags(nil, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	open := strings.Join([]string{o.AMQP, o.HTTP, o.Metrics, o.MQTT, o.STOMP}, " ")
	if want := "127.0.0.1:5672 127.0.0.1:15672 127.0.0.1:15692 127.0.0.1:1883 127.0.0.1:61613"; open != want {
		t.Errorf("listens on %s, want %s", open, want)
	}
	if more := o.AMQPS + o.HTTPS + o.MetricsTLS + o.MQTTS + o.MQTTWS + o.MQTTWSS + o.STOMPS + o.STOMPWS + o.STOMPWSS + o.Profile; more != "" {
		t.Errorf("also listens on %s", more)
	}
}

func TestSizesAreReadWithTheirUnits(t *testing.T) {
	for text, want := range map[string]int64{"1024": 1024, "512KiB": 512 << 10, "16Mi": 16 << 20, "1GB": 1e9, "2 MiB": 2 << 20} {
		if o, err := parseFlags([]string{"--max-message-size", text}, io.Discard); err != nil || o.MaxMessageSize != want {
			t.Errorf("%q gives %d, %v; want %d", text, o.MaxMessageSize, err, want)
		}
	}
}

func TestAMistakenCommandLineIsExplained(t *testing.T) {
	for args, want := range map[string]string{
		"--memory-limit lots": "write a size above zero",
		"--memory-limit 0":    "write a size above zero",
		"--log-format xml":    "use text or json",
		"repiar":              `unexpected argument "repiar"`,
		"repair data":         `unexpected argument "data"`,
	} {
		var report strings.Builder
		if _, err := parseFlags(strings.Fields(args), &report); err == nil || !strings.Contains(report.String(), want) {
			t.Errorf("%q gives %v and reports %.80q, want %q", args, err, report.String(), want)
		}
	}
}
