package install

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
)

const (
	blockStart = "# Added by longhaul install. Edits to this entry will be replaced."
	blockEnd   = "# End of what longhaul install added."
)

var (
	ourBlock = regexp.MustCompile(`(?s)` + regexp.QuoteMeta(blockStart) + `(.*?)` + regexp.QuoteMeta(blockEnd) + `[ \t]*\r?\n?`)
	// entryStart matches a TOML table or a top-level item of a YAML list.
	entryStart = regexp.MustCompile(`(?m)^(?:[ \t]*\[|- )`)
)

func lineEnding(file []byte) string {
	if bytes.Contains(file, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

func endLine(file []byte) []byte {
	if len(file) == 0 || bytes.ContainsAny(file[len(file)-1:], "\r\n") {
		return file
	}
	return slices.Concat(file, []byte(lineEnding(file)))
}

// block keeps one entry between two comments of a TOML or YAML file. clash
// finds a line outside them that the entry cannot be added to.
func (t Target) block(lines string, clash func(rest []byte) []byte) edit {
	return func(file []byte) ([]byte, error) {
		before, after := file, []byte(nil)
		if at := ourBlock.FindSubmatchIndex(file); at != nil {
			before, after = file[:at[0]], file[at[1]:]
			// A host that saves the file may put its new entries ahead of a final comment.
			inside := file[at[2]:at[3]]
			if starts := entryStart.FindAllIndex(inside, 2); len(starts) == 2 {
				after = slices.Concat(inside[starts[1][0]:], after)
			}
		} else if bytes.Contains(file, []byte(blockStart)) {
			return nil, errors.New("the comment that closes Longhaul's entry is gone; remove that entry by hand")
		}
		rest := slices.Concat(before, after)
		if t.Remove {
			return rest, nil
		}
		if line := clash(rest); line != nil {
			return nil, fmt.Errorf("the line %#q is in the way of Longhaul's entry; change or remove it", bytes.TrimSpace(line))
		}
		ours := strings.ReplaceAll(blockStart+"\n"+lines+"\n"+blockEnd+"\n", "\n", lineEnding(file))
		return slices.Concat(endLine(before), []byte(ours), after), nil
	}
}

var (
	tomlTable = regexp.MustCompile(`^\[([^\[\]]+)\]`)
	tomlNoise = strings.NewReplacer(" ", "", "\t", "", `"`, "", "'", "")
)

// tomlClash finds a line that defines mcp_servers.longhaul, or closes
// mcp_servers to new tables. A table below ours, such as env, is the user's.
func tomlClash(file []byte) []byte {
	const ours = "mcp_servers.longhaul"
	table := ""
	for line := range bytes.Lines(file) {
		plain := tomlNoise.Replace(string(line))
		if header := tomlTable.FindStringSubmatch(plain); header != nil {
			if table = header[1] + "."; header[1] == ours {
				return line
			}
		} else if key, _, isPair := strings.Cut(plain, "="); isPair && !strings.HasPrefix(table, ours+".") {
			if path := table + key + "."; path == "mcp_servers." || strings.HasPrefix(path, ours+".") {
				return line
			}
		}
	}
	return nil
}

// inTOML applies an edit to a file that must be valid TOML.
func inTOML(apply edit) edit {
	return func(file []byte) ([]byte, error) {
		err := toml.Unmarshal(file, &struct{}{})
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			err = fmt.Errorf("line %d: %w", line, err)
		}
		if err != nil {
			return nil, fmt.Errorf("it is not valid TOML (%w)", err)
		}
		return apply(file)
	}
}

var (
	yamlClash = regexp.MustCompile(`(?m)^[^#\n]*serverName:\s*["']?longhaul["']?\s*(?:[,}#].*)?$`)
	emptyList = regexp.MustCompile(`(?m)^\[\s*\][ \t]*\r?\n?`)
)

// inYAMLList applies an edit to a file that must stay a YAML list, even an empty one.
func inYAMLList(apply edit) edit {
	return func(file []byte) ([]byte, error) {
		if _, err := countYAMLList(file); err != nil {
			return nil, err
		}
		bare := emptyList.ReplaceAllLiteral(file, nil)
		edited, err := apply(bare)
		if err != nil || bytes.Equal(edited, bare) {
			return file, err
		}
		n, err := countYAMLList(edited)
		if n == 0 {
			edited = slices.Concat(endLine(edited), []byte("[]"+lineEnding(file)))
		}
		return edited, err
	}
}

func countYAMLList(file []byte) (int, error) {
	var entries []yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(file))
	err := decoder.Decode(&entries)
	if err == nil { // an entry that follows a list in another style is only noticed here
		if err = decoder.Decode(new(yaml.Node)); err == nil {
			err = errors.New("it has more than one document")
		}
	}
	if !errors.Is(err, io.EOF) {
		return 0, fmt.Errorf("it is not a YAML list with one `- ` entry after another (%s)", strings.Join(strings.Fields(err.Error()), " "))
	}
	return len(entries), nil
}
