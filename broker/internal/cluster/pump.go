package cluster

import (
	"io"
	"sync"
)

var pumpBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// pump copies until an error. It waits in a small buffer, so that an idle client costs little.
func pump(to io.Writer, from io.Reader) error {
	small := make([]byte, 2<<10)
	for {
		err := copyWhile(to, from, small, func(n int) bool { return n < len(small) })
		if err != nil {
			return err
		}
		large := pumpBuffers.Get().(*[64 << 10]byte)
		err = copyWhile(to, from, large[:], func(n int) bool { return n >= len(small) })
		if pumpBuffers.Put(large); err != nil {
			return err
		}
	}
}

func copyWhile(to io.Writer, from io.Reader, buffer []byte, goOn func(read int) bool) error {
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if err != nil || !goOn(n) {
			return err
		}
	}
}
