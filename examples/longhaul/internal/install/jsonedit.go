package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// A node is an object or array in a JSON file that may have comments. Edits
// follow the file's layout, and leave the rest of it as it is.
type node struct {
	*hujson.Value
	// line is the line break and indentation at the node's own depth. step is the indentation of one more level.
	line, step string
}

const whitespace = " \t\r\n"

var firstIndent = regexp.MustCompile(`(?m)^([ \t]+)"`)

// editJSON returns an edit of a file that holds one object.
func (t Target) editJSON(edit func(root node) error) edit {
	return func(file []byte) ([]byte, error) {
		if len(bytes.TrimSpace(file)) == 0 {
			if t.Remove {
				return file, nil
			}
			file = []byte("{}\n")
		}
		value, err := hujson.Parse(slices.Concat(file, []byte("\n"))) // a final comment needs one
		if err != nil {
			return nil, fmt.Errorf("it is not valid JSON (%s)", strings.TrimPrefix(err.Error(), "hujson: "))
		}
		if value.Value.Kind() != '{' {
			return nil, errors.New("it is not a JSON object")
		}
		root := node{&value, lineEnding(file), "  "}
		if match := firstIndent.FindSubmatch(file); match != nil {
			root.step = string(match[1])
		}
		err = edit(root)
		return bytes.TrimSuffix(value.Pack(), []byte("\n")), err
	}
}

var kindNames = map[hujson.Kind]string{'{': "object", '[': "array"}

// An entry is a member or an element. start is its name, or else its value.
type entry struct{ start, value *hujson.Value }

// entries returns the node's members or elements, and the whitespace and comments before its closing bracket.
func (n node) entries() (entries []entry, closing *hujson.Extra) {
	switch v := n.Value.Value.(type) {
	case *hujson.Object:
		for i := range v.Members {
			entries = append(entries, entry{&v.Members[i].Name, &v.Members[i].Value})
		}
		return entries, &v.AfterExtra
	case *hujson.Array:
		for i := range v.Elements {
			entries = append(entries, entry{&v.Elements[i], &v.Elements[i]})
		}
		return entries, &v.AfterExtra
	}
	return nil, new(hujson.Extra)
}

func (n node) len() int {
	entries, _ := n.entries()
	return len(entries)
}

func (n node) at(i int) node {
	entries, _ := n.entries()
	return node{entries[i].value, n.line + n.step, n.step}
}

// index returns the position of a member, or -1. If two members have the name, it returns the last, which
// is the one that hosts read.
func (n node) index(name string) int {
	if object, ok := n.Value.Value.(*hujson.Object); ok {
		for i, member := range slices.Backward(object.Members) {
			if key, _ := member.Name.Value.(hujson.Literal); key.String() == name {
				return i
			}
		}
	}
	return -1
}

// get returns a member. For a missing member it returns a null that is not part of the file.
func (n node) get(name string) node {
	if i := n.index(name); i >= 0 {
		return n.at(i)
	}
	return node{Value: &hujson.Value{Value: hujson.Literal("null")}}
}

// ensure returns the object or array of this name, and adds it if it is missing or null.
func (n node) ensure(name, empty string) (node, error) {
	if n.get(name).Value.Value.Kind() == 'n' {
		n.set(name, empty)
	}
	member, want := n.get(name), hujson.Kind(empty[0])
	if member.Value.Value.Kind() != want {
		return member, fmt.Errorf("%q is not an %s", name, kindNames[want])
	}
	return member, nil
}

// decode returns a node's value as a T, or the zero value if it has another shape.
func decode[T any](n node) (value T) {
	plain := n.Clone()
	plain.Standardize()
	_ = json.Unmarshal(plain.Pack(), &value)
	return value
}

// set gives a member a value, unless it has it already.
func (n node) set(name, value string) {
	if n.index(name) < 0 {
		n.add(name, value)
		return
	}
	member := n.get(name)
	have := member.Clone()
	have.Minimize()
	if have.String() != value {
		member.Value.Value = n.format(value).Value
	}
}

func (n node) oneLine() bool {
	return n.len() > 0 && !strings.Contains(hujson.Value{Value: n.Value.Value}.String(), "\n")
}

func (n node) format(value string) hujson.Value {
	var indented bytes.Buffer
	if !n.oneLine() && json.Indent(&indented, []byte(value), "", n.step) == nil {
		value = strings.ReplaceAll(indented.String(), "\n", n.line+n.step)
	}
	parsed, _ := hujson.Parse([]byte(value)) // it comes from literal
	return parsed
}

// add appends an entry. An array ignores the name.
func (n node) add(name, value string) {
	entries, closing := n.entries()
	added := n.format(value)
	comments := strings.TrimRight(string(*closing), whitespace)
	before, after, gap := comments, string(*closing)[len(comments):], ""
	if !n.oneLine() {
		before, gap = before+n.line+n.step, " "
	}
	if len(entries) == 0 && !strings.Contains(after, "\n") {
		after = n.line
	}
	if len(entries) > 0 && entries[len(entries)-1].value.AfterExtra != nil {
		added.AfterExtra = hujson.Extra{} // the file has trailing commas
	}
	*closing = hujson.Extra(after)
	switch v := n.Value.Value.(type) {
	case *hujson.Object:
		added.BeforeExtra = hujson.Extra(gap)
		v.Members = append(v.Members, hujson.ObjectMember{
			Name: hujson.Value{BeforeExtra: hujson.Extra(before), Value: hujson.String(name)}, Value: added,
		})
	case *hujson.Array:
		added.BeforeExtra = hujson.Extra(before)
		v.Elements = append(v.Elements, added)
	}
}

// remove undoes add. Comments around the entry stay.
func (n node) remove(i int) {
	entries, next := n.entries()
	gone := entries[i]
	kept := strings.TrimRight(string(gone.start.BeforeExtra)+string(gone.value.AfterExtra), whitespace)
	switch {
	case i+1 < len(entries):
		next = &entries[i+1].start.BeforeExtra
	case i > 0 && gone.value.AfterExtra == nil: // leave no trailing comma
		previous := entries[i-1].value
		kept, previous.AfterExtra = string(previous.AfterExtra)+kept, nil
	case i > 0 && entries[i-1].value.AfterExtra == nil:
		entries[i-1].value.AfterExtra = hujson.Extra{}
	}
	if strings.Contains(kept, "//") && !strings.HasPrefix(strings.TrimLeft(string(*next), " \t\r"), "\n") {
		kept += n.line
	}
	*next = append(hujson.Extra(kept), *next...)
	if len(entries) == 1 && len(bytes.TrimSpace(*next)) == 0 {
		*next = nil
	}
	switch v := n.Value.Value.(type) {
	case *hujson.Object:
		v.Members = slices.Delete(v.Members, i, i+1)
	case *hujson.Array:
		v.Elements = slices.Delete(v.Elements, i, i+1)
	}
}

// removeIfEmpty removes a member that holds nothing, not even a comment.
func (n node) removeIfEmpty(name string) {
	if entries, closing := n.get(name).entries(); n.index(name) >= 0 && len(entries)+len(*closing) == 0 {
		n.remove(n.index(name))
	}
}

// ensurePath returns the object at a path of keys, and adds those that are missing.
func (n node) ensurePath(path ...string) (_ node, err error) {
	for _, name := range path {
		n, err = n.ensure(name, "{}")
		if err != nil {
			break
		}
	}
	return n, err
}

// removePath removes the member at a path of keys, and the objects that this leaves empty.
func (n node) removePath(path ...string) (removed bool) {
	i := n.index(path[0])
	if i >= 0 && len(path) == 1 {
		n.remove(i)
		return true
	}
	removed = i >= 0 && n.at(i).removePath(path[1:]...)
	if removed {
		n.removeIfEmpty(path[0])
	}
	return removed
}
