package docs

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)|(?m:^\[[^]]+\]: +(\S+))`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// linksOf gives a page's relative links, as paths from the repository's root that may end in an anchor.
func linksOf(page, text string) (targets []string) {
	for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
		switch target := match[1] + match[2]; {
		case strings.HasPrefix(target, "#"):
			targets = append(targets, page+target)
		case !strings.Contains(target, ":"):
			targets = append(targets, path.Join(path.Dir(page), target))
		}
	}
	return targets
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(text string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func resolve(target string, pages map[string]string) error {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if _, err := fs.Stat(repository, file); err != nil {
		return err
	}
	if hasAnchor && !slices.Contains(anchorsOf(pages[file]), anchor) {
		return fmt.Errorf("%s has no heading for #%s", file, anchor)
	}
	return nil
}

func TestEveryLinkResolves(t *testing.T) {
	pages := files(t, ".md")
	for page, text := range pages {
		for _, target := range linksOf(page, text) {
			if err := resolve(target, pages); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	pages := files(t, ".md")
	listed := linksOf(index, pages[index])
	for page := range pages {
		if strings.HasPrefix(page, "docs/") && page != index && !slices.Contains(listed, page) {
			t.Errorf("%s does not list %s", index, page)
		}
	}
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	// A path within a URL belongs to another project. A message may name a heading before its page.
	mention := regexp.MustCompile(`(?m)(?:"([^"\n]+)" in |^|[^\w/.]|\.\./)(docs/[\w/-]+\.(?:md|svg|png)(?:#[\w-]+)?)`)
	pages := files(t, ".md")
	for name, text := range files(t, ".go", ".js", ".json", ".sh", ".tpl", ".txt", ".yaml", ".yml", "") {
		for _, match := range mention.FindAllStringSubmatch(text, -1) {
			target := match[2]
			if title := match[1]; title != "" {
				target += "#" + anchorsOf("# " + title)[0]
			}
			if err := resolve(target, pages); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
