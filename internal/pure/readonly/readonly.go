// Package readonly marks a call that must leave no trace, not even in a cache on disk.
package readonly

import "context"

type key struct{}

// With returns ctx with the mark.
func With(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Is reports whether ctx has the mark.
func Is(ctx context.Context) bool { return ctx.Value(key{}) != nil }
