package samples

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Check publishes a message for each known route and writes a table of where they arrived. It fails if any went
// elsewhere than it should. The samples' queues must be empty, and are left empty.
func Check(ctx context.Context, channel *amqp.Channel, out io.Writer) error {
	if err := channel.Confirm(false); err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "EXCHANGE\tKEY OR HEADERS\tARRIVED IN")
	var wrong []error
	for _, r := range routes {
		reached, err := r.follow(ctx, channel)
		if err != nil {
			return fmt.Errorf("publishing %s to exchange %q: %w", r.selector(), r.exchange, err)
		}
		fmt.Fprintf(table, "%q\t%s\t%s\n", r.exchange, r.selector(), list(reached))
		if !slices.Equal(reached, r.queues) {
			wrong = append(wrong, fmt.Errorf("%s on exchange %q reached %s, want %s",
				r.selector(), r.exchange, list(reached), list(r.queues)))
		}
	}
	return errors.Join(append(wrong, table.Flush())...)
}

// Publish sends a persistent message on a channel in confirm mode, and waits until the broker has it.
func Publish(ctx context.Context, channel *amqp.Channel, exchange, key string, message amqp.Publishing) error {
	message.DeliveryMode = amqp.Persistent
	confirmation, err := channel.PublishWithDeferredConfirmWithContext(ctx, exchange, key, false, false, message)
	if err != nil {
		return err
	}
	confirmed, err := confirmation.WaitContext(ctx)
	if err == nil && !confirmed {
		return errors.New("the broker did not confirm the message")
	}
	return err
}

// follow publishes the route's message and empties every queue. It returns a queue's name for each copy, sorted.
func (r route) follow(ctx context.Context, channel *amqp.Channel) ([]string, error) {
	if err := Publish(ctx, channel, r.exchange, r.key, amqp.Publishing{Headers: r.headers}); err != nil {
		return nil, err
	}
	var reached []string
	for _, queue := range allQueues() {
		for {
			_, found, err := channel.Get(queue, true)
			if err != nil {
				return nil, err
			}
			if !found {
				break
			}
			reached = append(reached, queue)
		}
	}
	return reached, nil
}

func allQueues() []string {
	var queues []string
	for _, r := range routes {
		queues = append(queues, r.queues...)
	}
	slices.Sort(queues)
	return slices.Compact(queues)
}

// selector shows the part of the message that its exchange looks at.
func (r route) selector() string {
	if r.headers != nil {
		return strings.ReplaceAll(fmt.Sprintf("%#v", r.headers), "amqp091.Table", "")
	}
	return fmt.Sprintf("%q", r.key)
}

func list(queues []string) string {
	if len(queues) == 0 {
		return "no queue"
	}
	return strings.Join(queues, ", ")
}
