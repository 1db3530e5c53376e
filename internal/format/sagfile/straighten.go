package sagfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// SagTask stored its arguments unchecked, so any value may have any type.
// The functions here work on untyped JSON for that reason.
type object = map[string]any

// normalize converts the values of a state file to the types that they should have had. A check or a gate
// that makes no sense is kept in a form that fails validation, because dropping it would let the step
// pass.
func normalize(data []byte) []byte {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var state object
	if dec.Decode(&state) != nil {
		return data
	}
	for _, phase := range objects(state, "phases", "id") {
		setStrings(phase, "id", "name")
		for _, step := range objects(phase, "steps", "id") {
			normalizeStep(step)
		}
	}
	for _, rule := range objects(state, "rules", "id") {
		setStrings(rule, "id", "content", "category")
		setBool(rule, "enabled")
	}
	objects(state, "relationships", "sag_task_id")
	objects(state, "artifact_summaries", "path")
	objects(state, "decisions", "comment")
	if method, ok := state["methodology_state"].(object); ok {
		setNumbers(method, "brainstorm_selected")
		if method["brainstorm_selected"] == notANumber {
			delete(method, "brainstorm_selected")
		}
	}
	straight, err := json.Marshal(state)
	if err != nil {
		return data
	}
	return straight
}

func normalizeStep(step object) {
	setStrings(step, "id", "name", "description")
	if step["gate"] == false {
		delete(step, "gate")
	}
	if gate := child(step, "gate", "id"); gate != nil {
		setStrings(gate, "id", "question")
		setLists(gate, "choices")
	}
	if method := child(step, "methodology", "type"); method != nil {
		setStrings(method, "type")
		if config := child(method, "config", "unreadable"); config != nil {
			setNumbers(config, "coverage_threshold", "min_options")
			setBool(config, "test_first")
		}
	}
	if check := child(step, "verification", "commands"); check != nil {
		setStrings(check, "cwd")
		setLists(check, "commands", "protect", "setup")
		setNumbers(check, "timeout_seconds")
		setBool(check, "must_pass")
	}
}

// child returns o[key] as an object. Any other value is wrapped in an object, as its field mainKey.
func child(o object, key, mainKey string) object {
	if o[key] == nil || o[key] == "" {
		delete(o, key)
		return nil
	}
	c := asObject(o[key], mainKey)
	o[key] = c
	return c
}

// objects returns o[key] as a list of objects.
func objects(o object, key, mainKey string) []object {
	var list []object
	for _, v := range asList(o[key]) {
		list = append(list, asObject(v, mainKey))
	}
	o[key] = list
	return list
}

func asObject(v any, mainKey string) object {
	if o, ok := v.(object); ok {
		return o
	}
	if s, ok := v.(string); ok {
		var o object
		if json.Unmarshal([]byte(s), &o) == nil && o != nil {
			return o
		}
	}
	return object{mainKey: v}
}

func asList(v any) []any {
	if list, ok := v.([]any); ok || v == nil {
		return list
	}
	if s, ok := v.(string); ok {
		var list []any
		if json.Unmarshal([]byte(s), &list) == nil {
			return list
		}
	}
	return []any{v}
}

func asString(v any) string {
	switch v.(type) {
	case nil, object, []any:
		return ""
	}
	return fmt.Sprint(v)
}

func setStrings(o object, keys ...string) {
	for _, key := range keys {
		o[key] = asString(o[key])
	}
}

func setLists(o object, keys ...string) {
	for _, key := range keys {
		var list []string
		for _, v := range asList(o[key]) {
			list = append(list, asString(v))
		}
		o[key] = list
	}
}

// notANumber is out of range for every number of a step.
const notANumber = -1

func setNumbers(o object, keys ...string) {
	for _, key := range keys {
		switch n, err := strconv.ParseFloat(strings.Trim(asString(o[key]), " %"), 64); {
		case err == nil:
			o[key] = n
		case o[key] == nil || o[key] == "":
			delete(o, key)
		default:
			o[key] = notANumber
		}
	}
}

// setBool treats any word but a plain no as true. For every key that it is used on, true is the stricter setting.
func setBool(o object, key string) {
	switch strings.ToLower(strings.TrimSpace(asString(o[key]))) {
	case "":
		delete(o, key)
	case "false", "f", "no", "n", "off", "0":
		o[key] = false
	default:
		o[key] = true
	}
}
