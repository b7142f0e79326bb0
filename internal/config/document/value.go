package document

import (
	"maps"
	"slices"
	"strconv"
)

// FromValue returns the tree of a value as the dynamic client decodes it. It has no lines, and its keys are sorted.
func FromValue(value any) *Node {
	switch value := value.(type) {
	case bool:
		return &Node{Type: Bool, Text: strconv.FormatBool(value)}
	case int64:
		return &Node{Type: Number, Text: strconv.FormatInt(value, 10)}
	case float64:
		return &Node{Type: Number, Text: strconv.FormatFloat(value, 'g', -1, 64)}
	case string:
		return &Node{Type: String, Text: value}
	case []any:
		n := &Node{Type: List, Items: make([]*Node, len(value))}
		for i, item := range value {
			n.Items[i] = FromValue(item)
		}
		return n
	case map[string]any:
		n := &Node{Type: Map, Fields: make([]Field, 0, len(value))}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.Fields = append(n.Fields, Field{Key: key, Value: FromValue(value[key])})
		}
		return n
	}
	return &Node{}
}
