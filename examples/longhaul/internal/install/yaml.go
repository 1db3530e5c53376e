package install

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	emptyList = regexp.MustCompile(`(?m)^\[\s*\][ \t]*\r?\n?`)
	lineBreak = regexp.MustCompile(`\r\n?|\n`)
	// ourServerName finds a server with our name, in an entry that is not ours.
	ourServerName = regexp.MustCompile(`(?m)^[^#\n]*serverName:\s*["']?longhaul["']?\s*(?:[,}#].*)?$`)
)

// inYAMLList applies an edit to a file that must stay a YAML list, even an empty one.
func inYAMLList(apply edit) edit {
	return func(file []byte) ([]byte, error) {
		if _, err := readYAMLList(file); err != nil {
			return nil, err
		}
		bare := emptyList.ReplaceAllLiteral(file, nil)
		edited, err := apply(bare)
		if err != nil || bytes.Equal(edited, bare) {
			return file, err
		}
		entries, err := readYAMLList(edited)
		if len(entries) == 0 {
			edited = slices.Concat(endLine(edited), []byte("[]"+lineEnding(file)))
		}
		return edited, err
	}
}

func readYAMLList(file []byte) ([]yaml.Node, error) {
	var entries []yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(file))
	err := decoder.Decode(&entries)
	if err == nil { // an entry that follows a list in another style is only noticed here
		err = decoder.Decode(new(yaml.Node))
		if err == nil {
			err = errors.New("it has more than one document")
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("it is not a YAML list with one `- ` entry after another (%s)", strings.Join(strings.Fields(err.Error()), " "))
	}
	return entries, nil
}

// The ids of our plugins in DeepSeek Harness.
const (
	serverPlugin = "mcp-longhaul"
	hooksPlugin  = "hooks-longhaul"
)

// A patch is an entry of DeepSeek Harness's list. It inserts plugins, or changes the one with ID.
type patch struct {
	ID     string
	Insert []yaml.Node
}

func readPatch(n yaml.Node) (p patch) {
	_ = n.Decode(&p) // an entry of another shape is not ours
	return p
}

func isOurs(n yaml.Node) bool {
	id := readPatch(n).ID
	return id == serverPlugin || id == hooksPlugin
}

// findPlugins locates the patches that insert or change our plugins.
func findPlugins(file []byte) (entry installed, err error) {
	patches, err := readYAMLList(file)
	if err != nil {
		return entry, err
	}
	for i, whole := range itemSpans(file, patches, len(file)) {
		inserted := readPatch(patches[i]).Insert
		theirs := slices.DeleteFunc(slices.Clone(inserted), isOurs)
		switch {
		case isOurs(patches[i]):
			entry.additions = append(entry.additions, whole)
		case len(theirs) == len(inserted):
		case len(theirs) == 0:
			entry.inPlace = entry.inPlace || len(entry.written) == 0
			entry.written = append(entry.written, whole)
		default:
			for j, item := range itemSpans(file, inserted, whole.to) {
				if isOurs(inserted[j]) {
					entry.written = append(entry.written, item)
				}
			}
		}
	}
	ours := slices.Concat(entry.written, entry.additions)
	rest := without(file, ours, span{0, len(file)})
	if left, err := readYAMLList(rest); err != nil || countForeign(left) != countForeign(patches) || slices.ContainsFunc(left, insertsOurs) {
		//nolint:staticcheck // the message starts with a name
		return entry, errors.New("Longhaul's entry shares its lines with another; remove it by hand")
	}
	entry.clash = ourServerName.Find(rest)
	return entry, nil
}

func insertsOurs(n yaml.Node) bool { return slices.ContainsFunc(readPatch(n).Insert, isOurs) }

// countForeign counts the inserted plugins and the other patches that do not belong to Longhaul.
func countForeign(patches []yaml.Node) (n int) {
	for _, p := range patches {
		items := readPatch(p).Insert
		if len(items) == 0 {
			items = []yaml.Node{p}
		}
		n += len(slices.DeleteFunc(items, isOurs))
	}
	return n
}

// itemSpans returns the lines of each item of a list that ends at the given offset.
func itemSpans(file []byte, items []yaml.Node, end int) []span {
	lineStarts := []int{0, 0} // lines count from 1
	for _, at := range lineBreak.FindAllIndex(file, -1) {
		lineStarts = append(lineStarts, at[1])
	}
	spans := make([]span, len(items))
	for i, item := range slices.Backward(items) {
		from := min(end, lineStarts[min(item.Line, len(lineStarts)-1)])
		spans[i], end = span{from, end}.trimmed(file), from
	}
	return spans
}
