// Package jsonsize bounds the memory that JSON takes once it is decoded, where
// a value of two bytes can take hundreds.
package jsonsize

import "fmt"

// Check returns an error if source has more than limit keys and values.
// It allocates nothing, and does not say whether source is valid.
func Check[T string | []byte](source T, limit int) error {
	n := 0
	for i, inString := 0, false; i < len(source); i++ {
		switch c := source[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case !inString && (c == ',' || c == ':' || c == '[' || c == '{'):
			n++
		}
	}
	if n > limit {
		return fmt.Errorf("%d keys and values is over the limit of %d", n, limit)
	}
	return nil
}
