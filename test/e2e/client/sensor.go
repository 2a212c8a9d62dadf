package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"
)

// sensor finds the MQTT ports and username in the User's Secret.
func sensor(_ context.Context, channel *amqp.Channel) error {
	at := func(portKey string) string { return net.JoinHostPort(os.Getenv("host"), os.Getenv(portKey)) }
	for _, server := range []string{"tcp://" + at("mqttPort"), "ws://" + at("mqttWebSocketPort") + "/ws"} {
		if err := publishReading(server); err != nil {
			return fmt.Errorf("publishing to %s: %w", server, err)
		}
		delivery, found, err := channel.Get("sensor-readings", true)
		if err != nil || !found || string(delivery.Body) != server {
			return errors.Join(fmt.Errorf("after a publish to %s, the queue gave %q", server, delivery.Body), err)
		}
	}
	return nil
}

func publishReading(server string) error {
	client := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(server).SetUsername(os.Getenv("mqttUsername")).SetPassword(os.Getenv("password")))
	if err := outcome(client.Connect()); err != nil {
		return err
	}
	defer client.Disconnect(0)
	return outcome(client.Publish("USA/TEXAS/AUSTIN/TEMPERATURE", 1, false, server))
}

func outcome(token mqtt.Token) error {
	if !token.WaitTimeout(timeout) {
		return errors.New("no answer")
	}
	return token.Error()
}
