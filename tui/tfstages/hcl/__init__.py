"""Reads HCL, in its native syntax and in JSON, into one kind of tree.

`module` lists and reads a folder's files, `parse` reads text, and `syntax` defines the tree. `declarations` and
`literals` answer questions about a tree. What cannot be read raises `syntax.Unreadable`, with its file and line.
"""
