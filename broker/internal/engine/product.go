package engine

import "runtime"

// RabbitMQVersion is the release of RabbitMQ whose behaviour Warren matches.
const RabbitMQVersion = "4.2.5"

// ServerProperties gives the names and values that an AMQP client of either version is greeted with.
//
// Libraries choose a dialect by product and version: kombu takes any other product for one whose
// basic.qos follows the specification and not RabbitMQ, and RabbitMQ's AMQP 1.0 clients refuse a
// version below 4. So those two name the dialect, and warren_version names the program.
func (e *Engine) ServerProperties(warrenVersion, defaultClusterName string) [][2]string {
	return [][2]string{
		{"product", "RabbitMQ"},
		{"version", RabbitMQVersion},
		{"warren_version", warrenVersion},
		{"platform", runtime.Version()},
		{"cluster_name", e.ClusterName(defaultClusterName)},
		{"copyright", "Copyright the Warren authors"},
		{"information", "Warren " + warrenVersion + ", compatible with RabbitMQ. Licensed under the Apache License, Version 2.0"},
	}
}
