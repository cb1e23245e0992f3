// The real Arm NN, for test_cpuref.py. It builds with Debian's 20.08 and 23.08.
//
//     oracle SOURCE DESTINATION INPUTS OUTPUTS
//
// It makes a network from SOURCE, serialises that to DESTINATION, and runs it on CpuRef from standard
// input to standard output. INPUTS and OUTPUTS are lists of binding ids, such as "0 256". If Arm NN
// refuses, the status is 3. With no arguments, it prints the library's major version.
#include <armnn/ArmNN.hpp>
#include <armnnDeserializer/IDeserializer.hpp>
#include <armnnSerializer/ISerializer.hpp>
#include <armnnTfLiteParser/ITfLiteParser.hpp>

#include <fstream>
#include <iostream>
#include <list>
#include <map>
#include <sstream>

// Layers that 20.08 writes but cannot read, on float32 [1, 4, 4, 2].
static armnn::INetworkPtr build_network(const std::string &kind) {
    static const std::map<std::string, armnn::UnaryOperation> functions = {
        {"Sqrt", armnn::UnaryOperation::Sqrt},
        {"Exp", armnn::UnaryOperation::Exp},
        {"Neg", armnn::UnaryOperation::Neg}};
    armnn::Pooling2dDescriptor pool;
    pool.m_PoolType = armnn::PoolingAlgorithm::L2;
    pool.m_DataLayout = armnn::DataLayout::NHWC;
    pool.m_PoolWidth = pool.m_PoolHeight = 3;
    pool.m_StrideX = pool.m_StrideY = 1;
    pool.m_PadLeft = pool.m_PadRight = pool.m_PadTop = pool.m_PadBottom = 1;
    auto network = armnn::INetwork::Create();
    armnn::IConnectableLayer *chain[] = {
        network->AddInputLayer(0),
        kind == "L2" ? network->AddPooling2dLayer(pool)
                     : network->AddElementwiseUnaryLayer(functions.at(kind)),
        network->AddOutputLayer(0)};
    for (size_t i = 0; i < 2; i++) {
        chain[i]->GetOutputSlot(0).SetTensorInfo({{1, 4, 4, 2}, armnn::DataType::Float32});
        chain[i]->GetOutputSlot(0).Connect(chain[i + 1]->GetInputSlot(0));
    }
    return network;
}

static armnn::INetworkPtr make_network(const std::string &path) {
    if (path.find('/') == std::string::npos) {
        return build_network(path);
    }
    if (path.ends_with(".tflite")) {
        static const auto parser = armnnTfLiteParser::ITfLiteParser::Create();
        return parser->CreateNetworkFromBinaryFile(path.c_str());
    }
    std::ifstream file(path, std::ios::binary);
    return armnnDeserializer::IDeserializer::Create()->CreateNetworkFromBinary(file);
}

static void write_network(const armnn::INetwork &network, const char *path) {
    const auto serializer = armnnSerializer::ISerializer::Create();
    serializer->Serialize(network);
    std::ofstream file(path, std::ios::binary);
    serializer->SaveSerializedToStream(file);
}

static void run(const armnn::INetwork &network, std::istringstream input_ids,
                std::istringstream output_ids) {
    const auto runtime = armnn::IRuntime::Create({});
    armnn::NetworkId loaded = 0;
    std::string message;
    auto optimized = armnn::Optimize(network, {"CpuRef"}, runtime->GetDeviceSpec());
    if (!optimized ||
        runtime->LoadNetwork(loaded, std::move(optimized), message) != armnn::Status::Success) {
        throw armnn::Exception("CpuRef does not take it. " + message);
    }
    std::list<std::string> given, results;
    armnn::InputTensors inputs;
    armnn::OutputTensors outputs;
    for (int id = 0; input_ids >> id;) {
        armnn::TensorInfo info = runtime->GetInputTensorInfo(loaded, id);
#if ARMNN_MAJOR_VERSION > 22
        info.SetConstant();
#endif
        std::string &bytes = given.emplace_back(info.GetNumBytes(), '\0');
        std::cin.read(bytes.data(), std::ssize(bytes));
        inputs.emplace_back(id, armnn::ConstTensor(info, bytes.data()));
    }
    for (int id = 0; output_ids >> id;) {
        const armnn::TensorInfo info = runtime->GetOutputTensorInfo(loaded, id);
        outputs.emplace_back(
            id, armnn::Tensor(info, results.emplace_back(info.GetNumBytes(), '\0').data()));
    }
    if (runtime->EnqueueWorkload(loaded, inputs, outputs) != armnn::Status::Success) {
        throw armnn::Exception("the run failed");
    }
    for (const std::string &bytes : results) {
        std::cout << bytes;
    }
}

int main(int count, char **arguments) try {
    if (count != 5) {
        std::cout << ARMNN_MAJOR_VERSION << "\n";
        return 0;
    }
    const armnn::INetworkPtr network = make_network(arguments[1]);
    write_network(*network, arguments[2]);
    run(*network, std::istringstream(arguments[3]), std::istringstream(arguments[4]));
    return 0;
} catch (const armnn::Exception &error) {
    std::cerr << error.what() << "\n";
    return 3;
}
