// Package fault lets a test fail any write, sync, rename or git call of the
// adapters that keep a pool.
package fault

import (
	"io"
	"sync/atomic"
)

// A Hook stands in for an operation, which it may or may not do.
type Hook func(name string, do func() error) error

var hook atomic.Pointer[Hook]

// During calls fn with h in the place of every operation in the process.
func During(h Hook, fn func()) {
	hook.Store(&h)
	defer hook.Store(nil)
	fn()
}

// Do performs an operation.
func Do(name string, do func() error) error {
	if h := hook.Load(); h != nil {
		return (*h)(name, do)
	}
	return do()
}

// Write writes data. Under a hook it does so in two halves, since a full disk takes part of a write.
func Write(name string, w io.Writer, data []byte) error {
	parts := [][]byte{data}
	if hook.Load() != nil && len(data) > 1 {
		parts = [][]byte{data[:len(data)/2], data[len(data)/2:]}
	}
	for _, part := range parts {
		err := Do("write "+name, func() error {
			_, err := w.Write(part)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
