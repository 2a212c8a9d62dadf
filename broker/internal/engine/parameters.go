package engine

import (
	"cmp"
	"maps"
	"runtime"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

// PutParameter sets a global parameter.
func (e *Engine) PutParameter(by string, p catalog.Parameter) (created bool, err error) {
	if err := p.Validate(); err != nil {
		return false, invalid(err)
	}
	err = e.update(func() error {
		_, exists := e.parameters[p.Name]
		created = !exists
		e.putParameter(by, p)
		return nil
	})
	return created, err
}

func (e *Engine) putParameter(by string, p catalog.Parameter) {
	e.parameters[p.Name] = p
	e.events.emit("parameter.set", by, func() fields { return fields{"component": "global", "name": p.Name} })
	e.put(p)
}

// DeleteParameter removes a global parameter.
func (e *Engine) DeleteParameter(by, name string) error {
	return e.update(func() error {
		if _, exists := e.parameters[name]; !exists {
			return refuse(NotFound, "parameter '%s' not found", name)
		}
		delete(e.parameters, name)
		e.events.emit("parameter.cleared", by, func() fields { return fields{"component": "global", "name": name} })
		e.remove(catalog.Parameter{Name: name})
		return nil
	})
}

// Parameters gives the global parameters, sorted by name.
func (e *Engine) Parameters() (parameters []catalog.Parameter) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(e.parameters)) {
		parameters = append(parameters, e.parameters[name])
	}
	return parameters
}

// ClusterName gives the name that a user has set, or else the fallback.
func (e *Engine) ClusterName(fallback string) string {
	return cmp.Or(e.textParameter(catalog.ClusterName), fallback)
}

// ClusterID tells this broker from any other. It is chosen once, for a new data folder.
func (e *Engine) ClusterID() string { return e.textParameter(catalog.ClusterID) }

func (e *Engine) textParameter(name string) string {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.parameters[name].Text()
}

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
