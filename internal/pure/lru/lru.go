// Package lru holds a bounded number of values, and forgets the least recently used.
package lru

import (
	"container/list"
	"sync"
)

// A Cache maps strings to values. It is safe for concurrent use.
type Cache[V any] struct {
	mu      sync.Mutex
	limit   int
	entries map[string]*list.Element
	order   list.List // of *entry[V], the most recently used first
}

type entry[V any] struct {
	key   string
	value V
}

// New returns a Cache of at most limit values.
func New[V any](limit int) *Cache[V] {
	return &Cache[V]{limit: limit, entries: map[string]*list.Element{}}
}

// Get returns a key's value, or the zero value. It counts as a use of that value.
func (c *Cache[V]) Get(key string) (value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if element := c.entries[key]; element != nil {
		c.order.MoveToFront(element)
		value = element.Value.(*entry[V]).value
	}
	return value
}

// Update calls change with a key's value, which is zero for a new key. The cache is
// locked meanwhile, so change must not use it.
func (c *Cache[V]) Update(key string, change func(*V)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.entries[key]
	if element == nil {
		element = c.order.PushFront(&entry[V]{key: key})
		c.entries[key] = element
	}
	c.order.MoveToFront(element)
	change(&element.Value.(*entry[V]).value)
	if c.order.Len() > c.limit {
		delete(c.entries, c.order.Remove(c.order.Back()).(*entry[V]).key)
	}
}

// Values returns every value.
func (c *Cache[V]) Values() []V {
	c.mu.Lock()
	defer c.mu.Unlock()
	var values []V
	for _, element := range c.entries {
		values = append(values, element.Value.(*entry[V]).value)
	}
	return values
}
