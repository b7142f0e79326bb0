package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// maxInput bounds the memory that a directory can take.
const maxInput = 4 * document.MaxBytes

// readFiles reads the files that the arguments name: a file, the YAML and JSON files below a directory, or "-" for
// standard input. A file past the size limit is cut just after it, for the parser to refuse.
func readFiles(paths []string, stdin io.Reader) ([]config.File, error) {
	var names []string
	for _, path := range paths {
		found, err := findFiles(path)
		if err != nil {
			return nil, misuseError{err}
		}
		names = append(names, found...)
	}
	var files []config.File
	seen, total := map[string]bool{}, 0
	for _, name := range names {
		if seen[filepath.Clean(name)] {
			continue
		}
		seen[filepath.Clean(name)] = true
		file, err := readFile(name, stdin)
		if err != nil {
			return nil, err
		}
		if total += len(file.Data); total > maxInput {
			return nil, fmt.Errorf("the files up to %q are larger than the limit of %d MiB in all; name fewer", name,
				maxInput>>20)
		}
		file.InDirectory = !slices.ContainsFunc(paths, func(path string) bool {
			return filepath.Clean(path) == filepath.Clean(name)
		})
		files = append(files, file)
	}
	return files, nil
}

func findFiles(path string) ([]string, error) {
	if path == "-" {
		return []string{path}, nil
	}
	if info, err := os.Stat(path); err != nil {
		return nil, unreadable(path, err)
	} else if !info.IsDir() {
		return []string{path}, nil
	}
	var names []string
	// The separator has the walk follow a link to a directory.
	root := path + string(filepath.Separator)
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		hidden := name != root && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
			return unreadable(name, err)
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case !hidden && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			if info, err := os.Stat(name); err != nil || info.Mode().IsRegular() {
				names = append(names, name)
			}
		}
		return nil
	})
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("directory %q has no .yaml, .yml or .json file", path)
	}
	return names, err
}

func readFile(name string, stdin io.Reader) (config.File, error) {
	source := stdin
	if name == "-" {
		name = "<stdin>"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return config.File{}, unreadable(name, err)
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, document.MaxBytes+1))
	if err != nil {
		return config.File{}, unreadable(name, err)
	}
	return config.File{Name: name, Data: data}, nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %q: %w", name, err)
}

func printProblems(w io.Writer, problems []config.Problem) {
	for _, p := range problems {
		fmt.Fprintln(w, plain(p.Diagnostic()))
	}
}
