// Package fault lets a test fail any write, sync, rename or git call of the adapters that keep a pool.
// The test attaches a [Hook] to the context of the call under test, so other calls are not affected.
package fault

import (
	"context"
	"io"
)

// A Hook stands in for an operation, which it may or may not do. It may be called from several goroutines at once.
type Hook func(name string, do func() error) error

type hookKey struct{}

// WithHook returns a context under which h takes the place of every operation. It replaces any hook that ctx has.
func WithHook(ctx context.Context, h Hook) context.Context {
	return context.WithValue(ctx, hookKey{}, h)
}

func hookOf(ctx context.Context) Hook {
	h, _ := ctx.Value(hookKey{}).(Hook)
	return h
}

// Do performs an operation, through the hook of ctx if it has one. It does so even if ctx has ended.
func Do(ctx context.Context, name string, do func() error) error {
	if h := hookOf(ctx); h != nil {
		return h(name, do)
	}
	return do()
}

// Write writes data. Under a hook it does so in two halves, since a full disk takes part of a write.
func Write(ctx context.Context, name string, w io.Writer, data []byte) error {
	parts := [][]byte{data}
	if hookOf(ctx) != nil && len(data) > 1 {
		parts = [][]byte{data[:len(data)/2], data[len(data)/2:]}
	}
	for _, part := range parts {
		err := Do(ctx, "write "+name, func() error {
			_, err := w.Write(part)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
