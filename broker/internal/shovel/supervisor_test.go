package shovel

import (
	"log/slog"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestAShovelIsKnownAsSoonAsItIsStored(t *testing.T) {
	logger := slog.New(slog.DiscardHandler)
	st, err := store.Open("data", store.Options{FS: simfs.New(1), Logger: logger})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, st.Close()) }()
	e, err := engine.Open(st, engine.Config{Logger: logger})
	testenv.Must(t, err)
	defer e.Close()
	// Nothing watches the engine for this one, as if that goroutine were slow.
	s := newSupervisor(e, Config{Logger: logger})
	defer s.Close()

	importShovel := func(name string) {
		shovel := catalog.Shovel{Vhost: engine.DefaultVhost, Name: name, Definition: []byte("{}")}
		testenv.Must(t, e.ImportDefinitions("guest", &engine.Definitions{Shovels: []catalog.Shovel{shovel}}))
	}
	importShovel("restarted")
	testenv.Must(t, s.Restart(engine.DefaultVhost, "restarted"))
	importShovel("listed")
	if listed := s.Statuses(); len(listed) != 2 {
		t.Errorf("after two imports the shovels are %+v", listed)
	}
	testenv.Must(t, e.DeleteVhost("guest", engine.DefaultVhost, false))
	if listed := s.Statuses(); len(listed) != 0 {
		t.Errorf("without their vhost the shovels are %+v", listed)
	}
}
