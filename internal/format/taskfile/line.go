package taskfile

import (
	"bytes"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// LineOf returns the line of a value in a file that [ToJSON] has read, given its
// path, such as verification.protect[2]. For a path that is not there, it returns
// the line of as much as is, or 1.
func LineOf(data []byte, path string) int {
	var document yaml.Node
	data = innerQuestionMarks.ReplaceAllFunc(text.Decode(data), func(match []byte) []byte { return bytes.ReplaceAll(match, []byte("?"), []byte("_")) })
	if yaml.Unmarshal(data, &document) != nil || len(document.Content) == 0 {
		return 1
	}
	node, line := document.Content[0], 1
	for _, part := range strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		var at *yaml.Node
		at, node = child(node, part)
		if at == nil {
			break
		}
		line = at.Line
	}
	return line
}

// child returns a member's key and value, or an item twice, or nil.
func child(n *yaml.Node, name string) (at, value *yaml.Node) {
	if i, err := strconv.Atoi(name); err == nil && n.Kind == yaml.SequenceNode && i >= 0 && i < len(n.Content) {
		return n.Content[i], n.Content[i]
	}
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == name {
			return n.Content[i], n.Content[i+1]
		}
	}
	return nil, nil
}
