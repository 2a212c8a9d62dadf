package importer

import (
	"testing"

	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
)

func FuzzWhatIsImportedCanBeApplied(f *testing.F) {
	f.Add(`{"vhosts":[{"name":"V","tags":"a,b"}],"users":[{"name":"u","tags":["monitoring"],"limits":{"max-connections":1}}],"permissions":[{"user":"u","vhost":"V"}],
		"queues":[{"name":"Q","vhost":"V","arguments":{"x-expires":1}}],"bindings":[{"source":"amq.match","vhost":"V","destination":"Q","arguments":{"a":[null]}}],
		"policies":[{"name":"p","pattern":"(","definition":{"ha-mode":"all"}},{"name":"none"}],"parameters":[{"component":"vhost-limits","value":[]}]}`)
	f.Add("apiVersion: rabbitmq.com/v1beta1\nkind: User\nmetadata: {name: u}\nspec: {tags: [1], rabbitmqClusterReference: {name: r}, definition: {a: b}}")
	f.Add(`{"vhosts":[{"name":"ns.a"},{"name":"ns.b"}],"exchanges":[{"name":"x","vhost":"ns.a","type":"topic"}],"queues":[{"name":"q","vhost":"ns.b"}],
		"warren_imports":[{"vhost":"ns.b","source_vhost":"ns.a","source":"x","destination":"q"}],
		"parameters":[{"component":"vhost-limits","vhost":"ns.a","value":{"max-bytes":1024}}]}`)
	f.Fuzz(func(t *testing.T, input string) {
		documents, _ := manifests.Parse("f", []byte(input))
		result, err := Import(documents, Options{})
		if err != nil {
			return
		}
		set, err := plan.Build(result.Manifests, nil, "")
		if err != nil {
			t.Fatal(err)
		}
		defer set.Close()
		if len(set.Findings) > 0 {
			t.Errorf("imported what cannot be applied: %v", set.Findings)
		}
	})
}
