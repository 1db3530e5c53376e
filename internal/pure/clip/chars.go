package clip

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Chars is a [Buffer] that counts in characters.
type Chars struct {
	each  int
	bytes *Buffer
	count int
}

// NewChars returns a Chars that keeps limit characters, half from each end.
func NewChars(limit int) *Chars {
	each := limit / 2
	return &Chars{each: each, bytes: New(each*utf8.UTFMax, each*utf8.UTFMax)}
}

// Write never fails.
func (c *Chars) Write(p []byte) (int, error) {
	for _, b := range p {
		if utf8.RuneStart(b) {
			c.count++
		}
	}
	return c.bytes.Write(p)
}

// Count returns how many characters were written.
func (c *Chars) Count() int { return c.count }

// Omitted returns how many of them String leaves out.
func (c *Chars) Omitted() int { return max(0, c.count-2*c.each) }

// String returns what was kept as valid UTF-8, with a line in the middle that
// counts the characters left out.
func (c *Chars) String() string {
	if c.Omitted() == 0 {
		return c.bytes.String()
	}
	kept := []rune(strings.ToValidUTF8(string(c.bytes.head)+string(c.bytes.tail), "\uFFFD"))
	each := min(c.each, len(kept)/2)
	return fmt.Sprintf("%s\n[… %d characters left out …]\n%s", string(kept[:each]), c.Omitted(), string(kept[len(kept)-each:]))
}
