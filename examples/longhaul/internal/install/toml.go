package install

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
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
	// table is the table that the statement opens or belongs to. path is table followed by the statement's key.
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

// findServer locates the table mcp_servers.longhaul, with all that is below it. writtenKeys are those that install owns.
func findServer(file []byte, writtenKeys []string) (entry installed, err error) {
	ours := []string{"mcp_servers", "longhaul"}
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
				//nolint:staticcheck // the message starts with a name
				return entry, errors.New("Longhaul's entry is within the inline table mcp_servers; remove it by hand")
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

// listedInTOML returns an edit that adds or removes an item in the list at table.key.
func (t Target) listedInTOML(item, table, key string) edit {
	return func(file []byte) ([]byte, error) {
		all, err := statements(file)
		if err != nil {
			return nil, err
		}
		// line and header are the statements of the key and the table, and others counts the table's other keys.
		var line, header, dotted *statement
		others := 0
		for i := range all {
			s := &all[i]
			s.span = s.trimmed(file)
			switch {
			case s.path[0] != table:
			case s.isHeader && len(s.path) == 1:
				header = s
			case slices.Equal(s.path, []string{table, key}):
				line = s
			case len(s.path) == 1 && !t.Remove:
				return nil, fmt.Errorf("%s is an inline table, to which %s cannot be added; write it as [%[1]s]", table, key)
			case len(s.table) == 0:
				dotted = s
			default:
				others++
			}
		}
		entry := key + " = " + literal([]string{item}) + lineEnding(file)
		switch {
		case line != nil:
			return t.editList(file, line, header, others, item)
		case t.Remove:
			return file, nil
		case header != nil:
			return slices.Concat(endLine(file[:header.to]), []byte(entry), file[header.to:]), nil
		case dotted != nil:
			return slices.Concat(endLine(file[:dotted.to]), []byte(table+"."+entry), file[dotted.to:]), nil
		}
		return slices.Concat(endLine(file), []byte("["+table+"]"+lineEnding(file)+entry)), nil
	}
}

// editList adds an item at the start of a list, or removes it. A list or a table that the removal leaves
// empty is removed too.
func (t Target) editList(file []byte, line, header *statement, others int, item string) ([]byte, error) {
	text := file[line.from:line.to]
	open := bytes.IndexByte(text, '[')
	var list struct{ Items []string }
	if open < 0 || toml.Unmarshal(append([]byte("Items = "), text[open:]...), &list) != nil {
		return nil, fmt.Errorf("%#q is not a list of paths", bytes.TrimSpace(text))
	}
	switch has := slices.Contains(list.Items, item); {
	case has != t.Remove:
		return file, nil
	case !t.Remove:
		return slices.Concat(file[:line.from+open+1], []byte(literal(item)+", "), file[line.from+open+1:]), nil
	case len(list.Items) > 1:
		ours := regexp.MustCompile(`(` + regexp.QuoteMeta(literal(item)) + `|'` + regexp.QuoteMeta(item) + `')([ \t]*,[ \t]?)?`)
		return slices.Concat(file[:line.from], ours.ReplaceAll(text, nil), file[line.to:]), nil
	case header != nil && others == 0:
		return without(file, []span{header.span, line.span}, span{0, len(file)}), nil
	}
	return without(file, []span{line.span}, span{0, len(file)}), nil
}
