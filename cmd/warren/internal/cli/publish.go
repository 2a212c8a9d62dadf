package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// maxBodyBytes is the most that any broker takes.
const maxBodyBytes = 512 << 20

var (
	textProperties = []string{
		"app_id", "content_encoding", "content_type", "correlation_id", "expiration", "message_id", "reply_to", "type", "user_id",
	}
	numberProperties = []string{"delivery_mode", "priority", "timestamp"}
)

func newPublish() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish EXCHANGE KEY [BODY]",
		Short: "Publish one message",
		Long: `Publish one message, and wait until the broker has it. Without BODY, the body is standard input.
The message is persistent unless -p delivery_mode=1 is given. The command fails if it reaches no queue.`,
		Example: `  warren publish billing CreditCard '{"amount": 12}' -p content_type=application/json
  warren publish "" tasks < task.bin                     # straight to the queue tasks`,
		Args: argsBetween(2, 3, `name an exchange ("" is the default one) and a routing key (which may be ""), and then give the body`),
	}
	from, output, headers := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON), addHeaders(cmd, "a header")
	written := fields{}
	cmd.Flags().VarP(written, "property", "p", "a property, such as content_type, message_id or priority; may be repeated")
	from.completeFirst(brokerclient.KindExchange)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		exchange, key, err := address(args)
		if err != nil {
			return err
		}
		properties, err := propertiesOf(written, headers)
		if err != nil {
			return usageError{err}
		}
		body, err := readBody(cmd, args[2:])
		if err != nil {
			return err
		}
		return from.onBroker(func(b remote) error {
			routed, err := b.Publish(cmd.Context(), b.vhost, exchange, key, properties, body)
			if err != nil {
				return fmt.Errorf("publishing to exchange %q in vhost %q: %w", exchange, b.vhost, err)
			}
			result := map[string]any{"routed": routed, "payload_bytes": len(body)}
			if routed {
				return output.write(cmd, result, "Published "+text.Count(len(body), "byte")+".\n")
			}
			return errors.Join(output.write(cmd, result, ""), checkFailed("the message reached no queue, and was dropped: warren route says why"))
		})
	}
	return cmd
}

func propertiesOf(written, headers fields) (map[string]any, error) {
	properties := map[string]any{"delivery_mode": 2}
	if len(headers) > 0 {
		properties["headers"] = headers
	}
	for typed, value := range written {
		switch name := strings.ReplaceAll(strings.ToLower(typed), "-", "_"); {
		case slices.Contains(textProperties, name):
			properties[name] = fmt.Sprint(value)
		case slices.Contains(numberProperties, name):
			number, err := strconv.ParseUint(fmt.Sprint(value), 10, 63)
			if err != nil {
				return nil, fmt.Errorf("the property %s must be a whole number, not %q", name, fmt.Sprint(value))
			}
			properties[name] = number
		default:
			return nil, fmt.Errorf("%q is not a property, so give it with -H; the properties are %s",
				typed, strings.Join(slices.Concat(textProperties, numberProperties), ", "))
		}
	}
	return properties, nil
}

func readBody(cmd *cobra.Command, args []string) ([]byte, error) {
	if len(args) > 0 {
		return []byte(args[0]), nil
	}
	if isTerminal(cmd.InOrStdin()) {
		return nil, usageError{errors.New("give the body as the third argument, or pipe it in")}
	}
	body, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxBodyBytes+1))
	if len(body) > maxBodyBytes {
		return nil, fmt.Errorf("the body is over the limit of %d MiB", maxBodyBytes>>20)
	}
	return body, err
}
