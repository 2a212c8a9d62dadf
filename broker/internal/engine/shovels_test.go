package engine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

func TestAShovelIsRefusedWhileAClusterHasTheFirstFormatAndPastTheLimit(t *testing.T) {
	r, raise := leadAtFirstFormat(t)
	var d Definitions
	for i := range maxVhostShovels + 1 {
		d.Shovels = append(d.Shovels, catalog.Shovel{Vhost: DefaultVhost, Name: fmt.Sprint(i), Definition: []byte("{}")})
	}
	if _, err := r.engine.PutShovel(guest, d.Shovels[0]); err == nil || KindOf(err) != Unavailable || len(r.engine.CheckDefinitions(&d)) != len(d.Shovels) {
		t.Errorf("it gives %v, or definitions pass", err)
	}
	raise()
	if problems := r.engine.CheckDefinitions(&d); len(problems) != 1 || !strings.Contains(problems[0].Error(), "limit of 1000 shovels") {
		t.Errorf("definitions have the problems %v", problems)
	}
}
