package workload

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/arguments"
)

var (
	// leastSize catches a unit that was left out, and 16m for 16Mi.
	leastSize          = resource.MustParse("1Ki")
	largestMessageSize = *resource.NewQuantity(arguments.LargestMessageSize, resource.BinarySI)
)

// CheckConfig refuses the sizes with which the broker would not start, or would take no message.
func CheckConfig(broker *v1beta1.Broker) error {
	config := cmp.Or(broker.Spec.Config, &v1beta1.BrokerConfig{})
	var containerLimit resource.Quantity
	if resources := broker.Spec.Resources; resources != nil {
		containerLimit = *resources.Limits.Memory()
	}
	return cmp.Or(
		checkSize("maxMessageSize", config.MaxMessageSize, largestMessageSize, "the most that the broker takes"),
		checkSize("memoryLimit", config.MemoryLimit, containerLimit, "which is resources.limits.memory"),
		checkSize("diskFreeLimit", config.DiskFreeLimit, StorageSize(broker), "which is storage.size"),
	)
}

// checkSize takes a most of zero for none.
func checkSize(field string, size *resource.Quantity, most resource.Quantity, origin string) error {
	switch {
	case size == nil:
	case size.Cmp(leastSize) < 0:
		return fmt.Errorf("config.%s is %s bytes: write at least %s, with a unit such as Mi", field, size, &leastSize)
	case !most.IsZero() && size.Cmp(most) > 0:
		return fmt.Errorf("config.%s is %s, and cannot be above %s, %s", field, size, &most, origin)
	}
	return nil
}

// configFlags gives a flag for each field that is set.
func configFlags(broker *v1beta1.Broker) (flags []string) {
	config := cmp.Or(broker.Spec.Config, &v1beta1.BrokerConfig{})
	add := func(name, value string) {
		if value != "" {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	addSize := func(name string, size *resource.Quantity) {
		if size != nil {
			add(name, fmt.Sprint(size.Value()))
		}
	}
	addSize("max-message-size", config.MaxMessageSize)
	addSize("memory-limit", config.MemoryLimit)
	addSize("disk-free-limit", config.DiskFreeLimit)
	if config.MaxConnections != nil {
		add("max-connections", fmt.Sprint(*config.MaxConnections))
	}
	add("handshake-timeout", string(config.HandshakeTimeout))
	add("anonymous-user", config.AnonymousUser)
	add("log-level", config.LogLevel)
	add("log-format", config.LogFormat)
	return flags
}
