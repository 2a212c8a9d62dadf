// Command client is the application of the end-to-end test. It runs in a pod, with a Secret's keys as its environment.
//
//	client login    only connects and opens a channel
//	client routes   checks where messages go in the topology of the samples
//	client fill     leaves confirmed, numbered messages in a queue
//	client drain    consumes them, and checks that each is there once and in order
//	client stream   publishes numbered messages through any outage, until it is stopped
//	client audit    consumes them, and checks that there is no gap
//	client sensor   publishes by MQTT, and checks that a bound queue gets it
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/samples"
)

const (
	queue    = "tasks"
	messages = 200

	timeout    = 90 * time.Second
	retryPause = 250 * time.Millisecond
)

var commands = map[string]func(context.Context, *amqp.Channel) error{
	"routes": func(ctx context.Context, channel *amqp.Channel) error { return samples.Check(ctx, channel, os.Stdout) },
	"login":  func(context.Context, *amqp.Channel) error { return nil },
	"fill":   fill,
	"drain":  drain,
	"audit":  audit,
	"sensor": sensor,
}

func main() {
	if len(os.Args) == 2 && os.Args[1] == "stream" {
		stream()
	}
	if len(os.Args) != 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: client login|routes|fill|drain|stream|audit|sensor")
	}
	if err := run(commands[os.Args[1]]); err != nil {
		log.Fatal(err)
	}
}

func run(command func(context.Context, *amqp.Channel) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	connection, err := dial(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = connection.CloseDeadline(time.Now().Add(5 * time.Second)) }() // its pod may have vanished
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	return command(ctx, channel)
}

// dial retries, because a Service reaches a pod a moment after the pod is ready.
func dial(ctx context.Context) (*amqp.Connection, error) {
	for {
		connection, err := amqp.DialConfig(os.Getenv("uri"), amqp.Config{Dial: amqp.DefaultDial(5 * time.Second)})
		if err == nil || ctx.Err() != nil {
			return connection, err
		}
		log.Print("connecting: ", err)
		time.Sleep(retryPause)
	}
}

func fill(ctx context.Context, channel *amqp.Channel) error {
	if err := channel.Confirm(false); err != nil {
		return err
	}
	for number := range messages {
		if err := samples.Publish(ctx, channel, "", queue, amqp.Publishing{Body: []byte(strconv.Itoa(number))}); err != nil {
			return err
		}
	}
	return nil
}

func drain(ctx context.Context, channel *amqp.Channel) error {
	state, err := channel.QueueDeclarePassive(queue, true, false, false, false, nil)
	if err != nil {
		return err
	}
	if state.Messages != messages {
		return fmt.Errorf("queue %s holds %d messages, want %d", queue, state.Messages, messages)
	}
	deliveries, err := channel.ConsumeWithContext(ctx, queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for number := range messages {
		delivery, open := <-deliveries
		if !open {
			return fmt.Errorf("the consumer ended after %d messages", number)
		}
		if string(delivery.Body) != strconv.Itoa(number) {
			return fmt.Errorf("message %d has the body %q", number, delivery.Body)
		}
		if err := delivery.Ack(false); err != nil {
			return err
		}
	}
	return nil
}
