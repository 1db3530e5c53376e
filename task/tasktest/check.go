package tasktest

import (
	"errors"
	"reflect"
	"testing"
)

// The suites use these in place of an assertion library, which every importer
// would have to link.

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantError(t *testing.T, err, want error, rule string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got error %v, want one matching %q", rule, err, want)
	}
}

func wantEqual[T any](t *testing.T, got, want T, rule string) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", rule, got, want)
	}
}
