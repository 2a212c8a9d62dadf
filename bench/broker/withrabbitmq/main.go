// Command withrabbitmq runs a command beside a new RabbitMQ, the one that the benchmarks install. It gives the
// command RabbitMQ's ports in WARREN_TEST_RABBITMQ. make test-rabbitmq uses it. At a SIGHUP to the process in
// WARREN_TEST_RABBITMQ_KILLER, it kills RabbitMQ and starts it again.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/warrenmq/warren/bench/broker/internal/server"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: withrabbitmq COMMAND [ARGUMENT...]")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(program string, args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	launcher, err := server.InstallRabbitMQ(ctx)
	if err != nil {
		return err
	}
	rabbit, err := server.Start(ctx, launcher, "", server.Options{Plugins: ",rabbitmq_event_exchange,rabbitmq_consistent_hash_exchange,rabbitmq_shovel,rabbitmq_shovel_management"})
	if err != nil {
		return err
	}
	ports := strings.ReplaceAll(rabbit.Addr("amqp")+","+rabbit.Addr("http"), "127.0.0.1:", "")
	command := exec.CommandContext(ctx, program, args...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), "WARREN_TEST_RABBITMQ="+ports), os.Stdout, os.Stderr
	command.Env = append(command.Env, "WARREN_TEST_RABBITMQ_KILLER="+strconv.Itoa(os.Getpid()))
	kills, ended := make(chan os.Signal, 1), make(chan error, 1)
	signal.Notify(kills, syscall.SIGHUP)
	go func() { ended <- command.Run() }()
	for {
		select {
		case err := <-ended:
			return errors.Join(err, rabbit.Close())
		case <-kills:
			if err := rabbit.Restart(syscall.SIGKILL); err != nil {
				log.Print("starting RabbitMQ again: ", err)
			}
		}
	}
}
