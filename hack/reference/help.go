package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

// help runs a program that make generate has built.
func help(program string, command ...string) (string, error) {
	out, err := exec.Command("bin/"+program, append(command, "--help")...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("asking bin/%s for its help: %w\n%s", program, err, out)
	}
	return string(out), nil
}

// The two ways in which a flag is listed with its meaning: by package flag, and by cobra.
var (
	standardFlag = regexp.MustCompile(`(?m)^  -(\S.*)\n\s+(.*)$`)
	cobraFlag    = regexp.MustCompile(`(?m)^ +((?:-\w, )?--\S+(?: \S+)?)  +(.*)$`)
)

func flags() (sections, error) {
	generated := sections{}
	for _, program := range []string{"warren-broker", "warren-operator"} {
		text, err := help(program)
		if err != nil {
			return nil, err
		}
		usage, _, _ := strings.Cut(text, "\n  -")
		generated[program] = "```text\n" + strings.TrimSpace(usage) + "\n```\n\n" + heading("Flag", "Meaning")
		for _, flag := range standardFlag.FindAllStringSubmatch(text, -1) {
			generated[program] += row(code("--"+flag[1]), prose(flag[2]))
		}
	}
	return generated, nil
}

// commands describes a flag that most commands have once, and only names it under each.
func commands() (sections, error) {
	overview, err := help("warren")
	if err != nil {
		return nil, err
	}
	helps, users := map[string]string{}, map[string]int{}
	generated := sections{"commands": heading("Command", "Does")}
	for _, listed := range regexp.MustCompile(`(?m)^  (\w+)  +(.*)$`).FindAllStringSubmatch(overview, -1) {
		name := listed[1]
		if name == "help" || name == "completion" {
			continue
		}
		generated["commands"] += row(fmt.Sprintf("[`%s`](#%[1]s)", name), prose(listed[2]))
		if helps[name], err = help("warren", name); err != nil {
			return nil, err
		}
		for _, flag := range cobraFlag.FindAllStringSubmatch(helps[name], -1) {
			users[flagRow(flag)]++
		}
	}
	common := map[string]string{}
	for name, text := range helps {
		var own string
		var shared []string
		for _, flag := range cobraFlag.FindAllStringSubmatch(text, -1) {
			switch long := regexp.MustCompile(`--\S+`).FindString(flag[1]); {
			case long == "--help":
			case 2*users[flagRow(flag)] > len(helps):
				common[long], shared = flagRow(flag), append(shared, long)
			default:
				own += flagRow(flag)
			}
		}
		about, _, _ := strings.Cut(text, "\nFlags:")
		about, usage, _ := strings.Cut(about, "Usage:")
		takes := "It takes"
		if own != "" {
			takes = heading("Flag", "Meaning") + own + "\nIt also takes"
		}
		generated[name] = fmt.Sprintf("%s```text\nUsage:%s```\n\n%s %s.\n", markdownEscaper.Replace(about), usage, takes, code(shared...))
	}
	generated["common flags"] = heading("Flag", "Meaning") + inOrder(common)
	return generated, nil
}

func flagRow(flag []string) string { return row(code(flag[1]), prose(flag[2])) }
