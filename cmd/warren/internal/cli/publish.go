package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// maxBodyBytes is the most that any broker takes.
const maxBodyBytes = arguments.LargestMessageSize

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
  warren publish "" reminders 'call back' --delay 2h --message-id call-17
  warren publish "" tasks < task.bin                     # straight to the queue tasks`,
		Args: argsBetween(2, 3, `name an exchange ("" is the default one) and a routing key (which may be ""), and then give the body`),
	}
	from, output, headers := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON), addHeaders(cmd, "a header")
	written, addDelay, messageID := fields{}, addDelayFlag(cmd), addMessageIDFlag(cmd)
	cmd.Flags().VarP(written, "property", "p", "a property, such as content_type or priority; may be repeated")
	from.completeFirst(brokerclient.KindExchange)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		exchange, key, err := address(args)
		if err != nil {
			return err
		}
		if err := addDelay(headers); err != nil {
			return err
		}
		properties, err := propertiesOf(written, headers, *messageID)
		if err != nil {
			return usageError{err}
		}
		body, err := readBody(cmd, args[2:])
		if err != nil {
			return err
		}
		return from.onBroker(func(b remote) error {
			if cmd.Flags().Changed("delay") && !b.Info.DelaysMessages() {
				return fmt.Errorf("%s %s has no --delay, and would deliver the message at once; an exchange of type %s takes -H %s:=MILLISECONDS",
					b.Info.Product, b.Info.Version, arguments.Delayed, arguments.DelayHeader)
			}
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

// addDelayFlag gives a command --delay, and a function that adds its header to others.
func addDelayFlag(cmd *cobra.Command) func(headers fields) error {
	delay := cmd.Flags().Duration("delay", 0, "hold the message back for this `DURATION`, such as 90s or 2h")
	return func(headers fields) error {
		switch _, repeated := headers[arguments.DeliveryDelayHeader]; {
		case !cmd.Flags().Changed("delay"):
		case *delay < 0 || delay.Milliseconds() > arguments.MaxMilliseconds:
			return usageError{fmt.Errorf("--delay must be from 0 to ten years, not %s", *delay)}
		case repeated:
			return usageError{fmt.Errorf("--delay sets the header %s: give only one of them", arguments.DeliveryDelayHeader)}
		default:
			headers[arguments.DeliveryDelayHeader] = (*delay + time.Millisecond - 1).Milliseconds() // never early
		}
		return nil
	}
}

func addMessageIDFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("message-id", "", "the message's `ID`, by which a queue with deduplication knows a second copy")
}

func propertiesOf(written, headers fields, messageID string) (map[string]any, error) {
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
	if _, repeated := properties["message_id"]; repeated && messageID != "" {
		return nil, errors.New("--message-id sets the property message_id: give only one of them")
	} else if messageID != "" {
		properties["message_id"] = messageID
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
