package install

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	blockStart = "# Added by longhaul install. Edits up to the closing comment will be replaced."
	blockEnd   = "# End of what longhaul install added."
)

var ourBlock = regexp.MustCompile(`(?s)` + regexp.QuoteMeta(blockStart) + `.*?` + regexp.QuoteMeta(blockEnd) + `\r?\n?`)

// block keeps our lines between two comments of a TOML or YAML file. name must
// not appear outside them.
func (t Target) block(name, lines string) func([]byte) ([]byte, error) {
	return func(file []byte) ([]byte, error) {
		ours := []byte(blockStart + "\n" + lines + "\n" + blockEnd + "\n")
		if bytes.Contains(file, []byte("\r\n")) {
			ours = bytes.ReplaceAll(ours, []byte("\n"), []byte("\r\n"))
		}
		rest := ourBlock.ReplaceAllLiteral(file, nil)
		switch {
		case t.Remove:
			return rest, nil
		case bytes.Contains(rest, []byte(name)):
			return nil, fmt.Errorf("it already has an entry %s that install did not add; remove that first", name)
		case ourBlock.Match(file):
			return ourBlock.ReplaceAllLiteral(file, ours), nil
		case len(file) > 0 && !bytes.HasSuffix(file, []byte("\n")):
			file = append(file, '\n')
		}
		return slices.Concat(file, ours), nil
	}
}

var emptyList = regexp.MustCompile(`(?m)^\[\s*\][ \t]*\r?\n?`)

// withoutEmptyList makes room for entries in a YAML file that says it has none.
func withoutEmptyList(t Target) func([]byte) ([]byte, error) {
	return func(file []byte) ([]byte, error) {
		if t.Remove {
			return file, nil
		}
		return emptyList.ReplaceAllLiteral(file, nil), nil
	}
}

func checkYAMLList(file []byte) ([]byte, error) {
	var entries []yaml.Node
	if err := yaml.Unmarshal(file, &entries); err != nil {
		return nil, fmt.Errorf("it is not a YAML list that entries can be added to (%s)", strings.Join(strings.Fields(err.Error()), " "))
	}
	return file, nil
}
