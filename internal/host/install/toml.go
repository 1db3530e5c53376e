package install

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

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

// A statement is a table's header, or a key with its value.
type statement struct {
	span
	isHeader bool
	// table is the one that it opens or stands in, and path adds the key to that.
	table, path []string
}

func statements(file []byte) (all []statement, err error) {
	var parser unstable.Parser
	var table []string
	for parser.Reset(file); parser.NextExpression(); {
		node := parser.Expression()
		s := statement{span: span{to: len(file)}, isHeader: node.Kind != unstable.KeyValue}
		var key []string
		for parts := node.Key(); parts.Next(); {
			key = append(key, string(parts.Node().Data))
			s.from = bytes.LastIndexByte(file[:parts.Node().Raw.Offset], '\n') + 1
		}
		if s.isHeader {
			table, key = key, nil
		}
		s.table, s.path = table, slices.Concat(table, key)
		if len(all) > 0 {
			all[len(all)-1].to = s.from
		}
		all = append(all, s)
	}
	return all, parser.Error()
}

// findServer locates the table mcp_servers.longhaul, with all that is below it.
func findServer(file []byte) (entry installed, err error) {
	ours, writtenKeys := []string{"mcp_servers", "longhaul"}, []string{"command", "args", "tool_timeout_sec"}
	all, err := statements(file)
	var header []byte
	servesMCP := bytes.Contains(file, []byte(blockStart))
	for _, s := range all {
		s.span = s.trimmed(file)
		lines := file[s.from:s.to]
		switch below := len(s.path) - len(ours); {
		case !s.isHeader && slices.Equal(s.path, ours[:1]): // an inline table takes no more keys
			entry.clash = lines
			if bytes.Contains(lines, []byte("longhaul")) {
				return entry, errors.New("Longhaul's entry is within the inline table mcp_servers; remove it by hand") //nolint:staticcheck // it starts with a name
			}
		case below < 0 || !slices.Equal(s.path[:len(ours)], ours):
		case len(s.table) < len(ours): // a dotted key, or an inline table
			entry.clash, entry.additions = lines, append(entry.additions, s.span)
		case below == 0:
			header, entry.inPlace, entry.written = lines, true, append(entry.written, s.span)
		case len(s.table) == len(ours) && slices.Contains(writtenKeys, s.path[len(ours)]):
			entry.written = append(entry.written, s.span)
			servesMCP = servesMCP || s.path[len(ours)] == "args" && bytes.Contains(lines, []byte("mcp"))
		default:
			entry.additions = append(entry.additions, s.span)
		}
	}
	if header != nil && !servesMCP {
		return installed{clash: header}, err // someone else's server has our name
	}
	return entry, err
}
