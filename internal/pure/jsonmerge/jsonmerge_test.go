package jsonmerge

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestApply(t *testing.T) {
	for name, test := range map[string]struct{ original, before, after, want string }{
		"unknown keys keep their place": {`{"x":1e3,"a":1,"y":2}`, `{"a":1}`, `{"a":2,"b":3}`, `{"x":1e3,"a":2,"y":2,"b":3}`},
		"a known key can be removed":    {`{"a":1,"x":1}`, `{"a":1}`, `{}`, `{"x":1}`},
		"odd forms stay until changed":  {`{"a":1,"b":1}`, `{"a":"1","b":"1"}`, `{"a":"1","b":"2"}`, `{"a":1,"b":"2"}`},
		"an object that looked empty":   {`{"c":{"x":1}}`, `{}`, `{"c":{"a":1}}`, `{"c":{"x":1,"a":1}}`},
		"elements follow their id": {
			`{"l":[{"id":1,"x":1},{"id":2,"x":2}]}`, `{"l":[{"id":1},{"id":2}]}`, `{"l":[{"id":3},{"id":2,"a":1},{"id":1}]}`,
			`{"l":[{"id":3},{"id":2,"x":2,"a":1},{"id":1,"x":1}]}`,
		},
		"a renamed element":       {`{"l":[{"id":1,"x":1}]}`, `{"l":[{"id":1}]}`, `{"l":[{"id":2}]}`, `{"l":[{"id":2,"x":1}]}`},
		"no id, nothing to graft": {`{"l":[{"a":1,"x":1}]}`, `{"l":[{"a":1}]}`, `{"l":[{"a":2},{"a":1}]}`, `{"l":[{"a":2},{"a":1,"x":1}]}`},
	} {
		assert.Equal(t, test.want, string(Apply([]byte(test.original), []byte(test.before), []byte(test.after))), name)
	}
}
