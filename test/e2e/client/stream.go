package main

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/samples"
)

// stream prints each number once it is confirmed. It sends again what was not, as a careful application does.
func stream() {
	for number := 0; ; time.Sleep(retryPause) {
		log.Print("publishing: ", run(func(ctx context.Context, channel *amqp.Channel) error {
			err := channel.Confirm(false)
			for ; err == nil; time.Sleep(20 * time.Millisecond) {
				limited, cancel := context.WithTimeout(ctx, 10*time.Second)
				err = samples.Publish(limited, channel, "", queue, amqp.Publishing{Body: []byte(strconv.Itoa(number))})
				if cancel(); err == nil {
					fmt.Println("confirmed", number)
					number++
				}
			}
			return err
		}))
	}
}

// audit empties the queue, and prints how many numbers it held. None may be missing before the last.
func audit(ctx context.Context, channel *amqp.Channel) error {
	state, err := channel.QueueDeclarePassive(queue, true, false, false, false, nil)
	if err != nil {
		return err
	}
	deliveries, err := channel.ConsumeWithContext(ctx, queue, "", true, false, false, false, nil)
	if err != nil {
		return err
	}
	next := 0
	for range state.Messages {
		delivery := <-deliveries
		number, err := strconv.Atoi(string(delivery.Body))
		if err != nil || number > next {
			return fmt.Errorf("message %d is missing, and %q is in its place", next, delivery.Body)
		}
		next = max(next, number+1)
	}
	fmt.Println("found", next)
	return nil
}
