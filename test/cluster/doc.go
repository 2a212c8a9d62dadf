// Package cluster tests replication from outside: brokers in this process on loopback and, with
// the build tag "faults" and as root, real processes in network namespaces.
package cluster
