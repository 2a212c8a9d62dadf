//go:build !linux

package cpushare

func yieldProcessor() {}
