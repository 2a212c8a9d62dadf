package main

import (
	"cmp"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

// metrics reads the HELP lines of a real broker that has one object of each kind.
func metrics() (sections, error) {
	dir, err := os.MkdirTemp("", "warren-reference")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	b, err := broker.Open(broker.Config{DataDir: dir, AMQP: "127.0.0.1:0", HTTP: "127.0.0.1:0", Metrics: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	defer b.Close()
	connection, err := amqp.Dial("amqp://guest:guest@" + b.Addr("amqp"))
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	channel, err := connection.Channel()
	if err != nil {
		return nil, err
	}
	if _, err := channel.QueueDeclare("example", true, false, false, false, nil); err != nil {
		return nil, err
	}
	if err := addStream(channel); err != nil {
		return nil, err
	}
	if err := addShovel("http://guest:guest@" + b.Addr("http")); err != nil {
		return nil, err
	}

	s := &scraper{url: "http://guest:guest@" + b.Addr("metrics") + "/metrics"}
	totals := s.series("", nil)
	generated := sections{"totals": seriesTable(totals), "memory": seriesTable(s.series("/memory-breakdown", totals))}
	// The answer to an unknown family lists the known ones.
	for _, family := range regexp.MustCompile(`"(\w+)"`).FindAllStringSubmatch(s.get("/detailed?family=unknown"), -1) {
		generated["families"] += "\n### " + code(family[1]) + "\n\n" + seriesTable(s.series("/detailed?family="+family[1], totals))
	}
	generated["families"] = strings.TrimPrefix(generated["families"], "\n")
	return generated, s.err
}

func addStream(channel *amqp.Channel) error {
	_, err := channel.QueueDeclare("log", true, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeStream})
	if err := cmp.Or(err, channel.Qos(1, 0, false)); err != nil {
		return err
	}
	_, err = channel.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-consumer-name": "example"})
	return err
}

func addShovel(api string) error {
	const definition = `{"value": {"src-uri": "amqp://", "src-queue": "example", "dest-uri": "amqp://", "dest-exchange": "amq.fanout"}}`
	request, err := http.NewRequest(http.MethodPut, api+"/api/parameters/shovel/%2F/example", strings.NewReader(definition))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// scraper keeps its first error.
type scraper struct {
	url string
	err error
}

func (s *scraper) get(path string) string {
	response, err := http.Get(s.url + path)
	if err != nil {
		s.err = cmp.Or(s.err, err)
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.err = cmp.Or(s.err, err)
	return string(body)
}

var (
	// described matches a metric's name and help, and its first sample.
	described = regexp.MustCompile(`(?m)^# HELP ((?:rabbitmq|warren)_\w+) (.*)\n# TYPE .*\n(.*)`)
	label     = regexp.MustCompile(`[{,](\w+)="`)
)

// series gives a table row for each metric at a path that is not among those known.
func (s *scraper) series(path string, known map[string]string) map[string]string {
	rows := map[string]string{}
	for _, metric := range described.FindAllStringSubmatch(s.get(path), -1) {
		var labels []string
		for _, match := range label.FindAllStringSubmatch(metric[3], -1) {
			labels = append(labels, match[1])
		}
		if name := metric[1]; known[name] == "" {
			rows[name] = row(code(name), code(labels...), prose(metric[2]))
		}
	}
	return rows
}

func seriesTable(rows map[string]string) string {
	return heading("Metric", "Labels", "Meaning") + inOrder(rows)
}
