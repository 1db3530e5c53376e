// Package expect has the assertions of the conformance suites, so that programs which import a suite
// need no assertion library.
package expect

import (
	"errors"
	"reflect"
	"testing"
)

// NoError stops the test if there is an error.
func NoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// Error stops the test, naming the broken rule, unless err matches want.
func Error(t *testing.T, err, want error, rule string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got error %v, want one matching %q", rule, err, want)
	}
}

// Equal stops the test, naming the broken rule, unless got is want.
func Equal[T any](t *testing.T, got, want T, rule string) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", rule, got, want)
	}
}
