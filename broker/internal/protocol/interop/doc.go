// Package interop tests MQTT and STOMP from outside, over every listener, and messages that cross
// from one protocol to another.
package interop
