package lru

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLeastRecentlyUsedValueIsForgotten(t *testing.T) {
	c := New[string](2)
	set := func(key string) { c.Update(key, func(value *string) { *value = key }) }
	set("read")
	set("unused")
	assert.Equal(t, "read", c.Get("read"))
	set("new")
	assert.ElementsMatch(t, []string{"read", "new"}, c.Values())
}
