package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// fields is the value of a flag that takes NAME=TEXT or NAME:=JSON, any number of times.
type fields map[string]any

func addHeaders(cmd *cobra.Command, usage string) fields {
	headers := fields{}
	cmd.Flags().VarP(headers, "header", "H", usage+": n=3 is text, and n:=3 is JSON; may be repeated")
	return headers
}

func (f fields) String() string { return "" }
func (f fields) Type() string   { return "NAME=VALUE" }

func (f fields) Set(given string) error {
	name, written, found := strings.Cut(given, "=")
	name, isJSON := strings.CutSuffix(name, ":")
	if _, repeated := f[name]; repeated {
		return fmt.Errorf("%s is given twice", name)
	}
	switch {
	case !found || name == "":
		return errors.New("write NAME=TEXT, or NAME:=JSON for a number, a boolean, a list or a table")
	case !utf8.ValidString(given):
		return errors.New("it is not UTF-8")
	case !isJSON:
		f[name] = written
		return nil
	case !json.Valid([]byte(written)):
		return fmt.Errorf("what follows := must be JSON; for text write %s=%s", name, written)
	}
	var value any
	decoder := json.NewDecoder(strings.NewReader(written))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	f[name] = value
	return err
}

// address takes an exchange and a routing key from the arguments. Without a key it is empty.
func address(args []string) (exchange, key string, err error) {
	if exchange = args[0]; exchange == "amq.default" {
		exchange = ""
	}
	if len(args) > 1 {
		key = args[1]
	}
	if !utf8.ValidString(key) {
		err = usageError{errors.New("the routing key is not UTF-8")}
	}
	return exchange, key, err
}

// optionalFlag is a flag's value, or nil if it was not given, for a flag whose value may be empty.
func optionalFlag(cmd *cobra.Command, flag string) *string {
	if f := cmd.Flags().Lookup(flag); f.Changed {
		return new(f.Value.String())
	}
	return nil
}
