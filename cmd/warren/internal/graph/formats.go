package graph

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// maxTreeDepth is where a branch breaks off, to go on as a tree of its own.
const maxTreeDepth = 12

// Tree draws the graph for a terminal. What lies below a node is drawn once.
func (g *Graph) Tree() string {
	t := tree{drawn: map[*Node]bool{}}
	var unbound []*Node
	for _, n := range g.Nodes {
		if len(n.in) == 0 && n.Kind == brokerclient.KindQueue && n.Broker == "" && n.Vhost == "" {
			unbound = append(unbound, n)
		} else if len(n.in) == 0 {
			t.root(n)
		}
	}
	if len(unbound) > 0 {
		byName := &Node{Kind: brokerclient.KindExchange}
		for _, n := range unbound {
			byName.out = append(byName.out, &Edge{Kind: binding, RoutingKey: &n.Name, from: byName, to: n})
		}
		t.root(byName)
	}
	// What is left lies on a circle, or too deep.
	for _, n := range g.Nodes {
		if !t.drawn[n] && len(n.out) > 0 {
			t.root(n)
		}
	}
	return t.String()
}

type tree struct {
	strings.Builder
	drawn map[*Node]bool
}

func (n *Node) title() string {
	title := fmt.Sprintf("%s %s", n.Kind, text.Name(n.Name))
	if detail := n.detail(); detail != "" {
		title += " (" + detail + ")"
	}
	return title
}

func (t *tree) root(n *Node) {
	if t.Len() > 0 {
		t.WriteString("\n")
	}
	t.WriteString(n.title() + "\n")
	t.branches(n, "", 1)
}

func (t *tree) branches(n *Node, indent string, depth int) {
	t.drawn[n] = true
	for i, e := range n.out {
		fork, below := "├─", "│  "
		if i == len(n.out)-1 {
			fork, below = "└─", "   "
		}
		if label := e.label(); label != "" {
			fork += " " + label + " ─"
		}
		t.WriteString(indent + fork + "▶ " + e.to.title())
		switch {
		case len(e.to.out) == 0:
			t.WriteString("\n")
		case t.drawn[e.to]:
			t.WriteString(", see above\n")
		case depth == maxTreeDepth:
			t.WriteString(", see below\n")
		default:
			t.WriteString("\n")
			t.branches(e.to, indent+below, depth+1)
		}
	}
}

// Mermaid gives a flowchart, which GitHub and GitLab draw in Markdown.
func (g *Graph) Mermaid() string {
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	for _, n := range g.Nodes {
		label, shape := mermaidText(text.Name(n.Name)), `%s{{"%s"}}`
		if detail := n.detail(); detail != "" {
			label += "<br>" + mermaidText(detail)
		}
		if n.Kind != brokerclient.KindExchange {
			shape = `%s["%s"]`
		}
		fmt.Fprintf(&out, "  "+shape+"\n", n.ID, label)
	}
	for _, e := range g.Edges {
		arrow := "-->"
		if e.Kind != binding {
			arrow = "-.->"
		}
		if label := e.label(); label != "" {
			arrow += `|"` + mermaidText(label) + `"|`
		}
		fmt.Fprintf(&out, "  %s %s %s\n", e.From, arrow, e.To)
	}
	return out.String()
}

// mermaidText writes as an entity whatever could be Mermaid, Markdown or HTML.
func mermaidText(s string) string {
	var out strings.Builder
	for i, r := range s {
		// Inside a word these mean nothing to Markdown. Mermaid takes "direction LR" for its own even in quotes.
		inWord := strings.ContainsRune("._-/", r) && i > 0 && i+1 < len(s) && isAlphanumeric(rune(s[i-1])) && isAlphanumeric(rune(s[i+1]))
		if isAlphanumeric(r) || inWord || r == ' ' && !strings.HasSuffix(s[:i], "direction") {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// DOT gives the input of Graphviz.
func (g *Graph) DOT() string {
	var out strings.Builder
	out.WriteString("digraph topology {\n  rankdir=LR;\n")
	for _, n := range g.Nodes {
		label, look := dotText(text.Name(n.Name)), "shape=hexagon"
		if detail := n.detail(); detail != "" {
			label += `\n` + dotText(detail)
		}
		if n.Kind != brokerclient.KindExchange {
			look = "shape=box"
		}
		if n.Missing {
			look += ", style=dashed"
		}
		fmt.Fprintf(&out, "  %s [label=\"%s\", %s];\n", n.ID, label, look)
	}
	for _, e := range g.Edges {
		var look string
		if e.Kind != binding {
			look = ", style=dashed"
		}
		fmt.Fprintf(&out, "  %s -> %s [label=\"%s\"%s];\n", e.From, e.To, dotText(e.label()), look)
	}
	out.WriteString("}\n")
	return out.String()
}

// dotText escapes the ampersand too, since Graphviz reads HTML's entities in any label.
var dotText = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace
