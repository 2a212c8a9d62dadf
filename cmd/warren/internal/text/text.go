// Package text keeps names and bodies from being anything but text in a terminal.
package text

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Safe gives s on one line, with Go's escapes for all that is not visible: control characters,
// marks that turn the direction of writing, and bytes that are not UTF-8.
func Safe(s string) string {
	var safe strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return safe.String()
}

// Name gives a name as it is if that is unmistakable, and otherwise in quotes.
func Name(name string) string {
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 || strings.ContainsAny(name, " ,") {
		return quoted
	}
	return name
}

// Names lists names, with commas between them.
func Names(names []string) string {
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = Name(name)
	}
	return strings.Join(shown, ", ")
}

// Count gives a number with its noun, which takes an s in the plural.
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Value gives a header or a table as JSON on one line.
func Value(value any) string {
	var line strings.Builder
	if err := encode(&line, value, ""); err != nil {
		return Safe(fmt.Sprint(value))
	}
	return strings.TrimSuffix(line.String(), "\n")
}

// WriteJSON writes indented JSON that holds no invisible character.
func WriteJSON(w io.Writer, value any) error { return encode(w, value, "  ") }

func encode(w io.Writer, value any, indent string) error {
	var plain, safe bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}
