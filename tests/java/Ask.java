import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Base64;
import java.util.StringJoiner;
import org.tensorflow.SavedModelBundle;
import org.tensorflow.Tensor;
import org.tensorflow.TensorFlow;
import org.tensorflow.ndarray.NdArrays;
import org.tensorflow.ndarray.Shape;
import org.tensorflow.ndarray.buffer.DataBuffers;
import org.tensorflow.proto.TensorInfo;
import org.tensorflow.types.TFloat32;
import org.tensorflow.types.TInt32;
import org.tensorflow.types.TString;
import org.tensorflow.types.TUint8;

/**
 * Loads a SavedModel with TensorFlow's C++ loader, and runs signatures in its Session.
 *
 * <p>Arguments: the model, then a folder for each signature, which holds a file for each input: the shape, and then the
 * data in base64, one line for each string. Prints the version, and "signature output data" for each output.
 */
public class Ask {
  public static void main(String[] arguments) throws Exception {
    System.out.println(TensorFlow.version());
    try (var model = SavedModelBundle.load(arguments[0], "serve")) {
      for (String folder : Arrays.copyOfRange(arguments, 1, arguments.length)) {
        var signature = model.metaGraphDef().getSignatureDefOrThrow(folder);
        var runner = model.session().runner();
        for (var input : signature.getInputsMap().entrySet()) {
          runner.feed(input.getValue().getName(), read(Path.of(folder, input.getKey()), input.getValue()));
        }
        signature.getOutputsMap().values().forEach(output -> runner.fetch(output.getName()));
        var outputs = runner.run();
        int at = 0;
        for (String name : signature.getOutputsMap().keySet()) {
          System.out.println(folder + " " + name + " " + written(outputs.get(at++)));
        }
      }
    }
  }

  static Tensor read(Path file, TensorInfo input) throws Exception {
    var lines = Files.readAllLines(file);
    var shape = Shape.of(Arrays.stream(lines.get(0).split(" ")).mapToLong(Long::parseLong).toArray());
    byte[][] data = lines.stream().skip(1).map(Base64.getDecoder()::decode).toArray(byte[][]::new);
    var raw = DataBuffers.of(data[0], true, false);
    return switch (input.getDtype()) {
      case DT_STRING -> TString.tensorOfBytes(NdArrays.vectorOfObjects(data));
      case DT_UINT8 -> Tensor.of(TUint8.class, shape, raw);
      case DT_INT32 -> Tensor.of(TInt32.class, shape, raw);
      default -> Tensor.of(TFloat32.class, shape, raw);
    };
  }

  static String written(Tensor tensor) {
    var parts = new StringJoiner(",");
    if (tensor instanceof TString strings) {
      strings.asBytes().scalars().forEach(one -> parts.add(Base64.getEncoder().encodeToString(one.getObject())));
    } else {
      byte[] bytes = new byte[(int) tensor.numBytes()];
      tensor.asRawTensor().data().read(bytes);
      parts.add(Base64.getEncoder().encodeToString(bytes));
    }
    return parts.toString();
  }
}
