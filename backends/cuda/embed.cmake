# Writes the kernel sources named in `files` into the C++ file `output`, for NVRTC to compile at run time.
set(text "#include \"embedded.hpp\"\n\nstd::span<const volute::cuda::EmbeddedFile> volute::cuda::embedded_files() {\n")
string(APPEND text "  static constexpr EmbeddedFile files[] = {\n")
foreach(file IN LISTS files)
  file(READ ${file} content)
  string(APPEND text "      {\"${file}\", R\"volute(${content})volute\"},\n")
endforeach()
file(WRITE ${output} "${text}  };\n  return files;\n}\n")
