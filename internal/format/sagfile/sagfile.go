// Package sagfile reads and writes SagTask's file formats.
//
// Reading tolerates what old releases and people have written. Writing starts from the file as it was
// read, so keys that this package does not know are kept.
package sagfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/longhaul/longhaul/internal/pure/jsonmerge"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// ErrNewer marks a file in a format that a later release wrote.
var ErrNewer = errors.New("written in a newer format")

// Intact reports whether data is a JSON object with something in it, as
// opposed to a file that was emptied or cut short.
func Intact(data []byte) bool {
	data = text.Decode(data)
	inner, isObject := bytes.CutPrefix(bytes.TrimSpace(data), []byte("{"))
	return isObject && len(bytes.TrimSpace(inner)) > 1 && json.Valid(data)
}

// Decode reads a file of any of this package's formats except the state.
func Decode[T any](data []byte) (T, error) {
	var v T
	data = text.Decode(data)
	return v, explain(data, json.Unmarshal(data, &v))
}

// Encode writes v over original, the file that it replaces, which may be nil
// or unreadable.
func Encode[T any](original []byte, v T) ([]byte, error) {
	before, err := Decode[T](original)
	if err != nil {
		original = nil
	}
	return rewrite(original, before, v)
}

func rewrite[T any](original []byte, before, after T) ([]byte, error) {
	doc, err := Marshal(after)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if original != nil {
		understood, err := Marshal(before)
		if err != nil {
			return nil, err
		}
		if err := json.Compact(&out, text.Decode(original)); err != nil {
			return nil, err
		}
		doc = bytes.Clone(jsonmerge.Apply(out.Bytes(), understood, doc))
		out.Reset()
	}
	err = json.Indent(&out, doc, "", "  ")
	return out.Bytes(), err
}

// Marshal is [json.Marshal] without escapes for HTML.
func Marshal[T any](v T) ([]byte, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// explain rewords a decoding error for whoever must repair the file.
func explain(data []byte, err error) error {
	if err == nil {
		return nil
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("the file is empty")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
		return fmt.Errorf("invalid JSON at line %d: %w", line, err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("it holds a JSON %s, not an object", mismatch.Value)
		}
		return fmt.Errorf("%s cannot be a JSON %s", strings.ReplaceAll(mismatch.Field, "Versioned.", ""), mismatch.Value)
	}
	return err
}

// Text is a string that SagTask stored without checking its type. Null reads as "", and any other value
// that is not a string reads as its JSON.
type Text string

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' && bytes.IndexByte(data, '\\') < 0 && utf8.Valid(data) {
		*t = Text(data[1 : len(data)-1])
		return nil
	}
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(t))
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, data)
	*t = Text(compact.String())
	return err
}

// Time is a time as SagTask writes it. One that cannot be read is zero.
type Time struct{ time.Time }

// At returns t as a Time.
func At(t time.Time) Time { return Time{t} }

// String returns the time as it is stored, or "" if it is zero.
func (t Time) String() string {
	switch {
	case t.IsZero():
		return ""
	case t.Nanosecond() < int(time.Microsecond):
		return t.UTC().Format("2006-01-02T15:04:05Z")
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000Z")
}

// MarshalJSON implements [json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) { return json.Marshal(t.String()) }

var asRFC3339 = strings.NewReplacer(`"`, "", " ", "T", "/", "-")

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Time) UnmarshalJSON(data []byte) error {
	value := asRFC3339.Replace(string(data))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly} {
		if parsed, err := time.Parse(layout, value); err == nil {
			t.Time = parsed.UTC()
			break
		}
	}
	return nil
}

// Listed turns nil into an empty list, because SagTask's files and results never have null for one.
func Listed[T any](s []T) []T {
	if s == nil {
		return []T{}
	}
	return s
}
